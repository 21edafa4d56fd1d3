//! The proxy, the token and the profile, looked up as the `yt` command does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use ytferry_engine::{Context, Error, Fault, Result};
use ytferry_model::yson::{self, Node};

use crate::{Options, Token};

const GLOBAL_CONFIG: &str = "/etc/ytclient.conf";

/// What the user's environment and configuration file say.
#[derive(Debug, Clone, Default)]
pub struct Defaults {
    /// As the user spelled it.
    pub proxy: Option<String>,
    /// The caller decides which clusters get it.
    pub token: Option<Token>,
    settings: ProxySettings,
    trusted_domains: Vec<String>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    proxy: ProxySettings,
    token: Option<String>,
    token_path: Option<String>,
    enable_token: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct ProxySettings {
    url: Option<String>,
    #[serde(default)]
    aliases: HashMap<String, String>,
    default_suffix: Option<String>,
    prefer_https: Option<bool>,
    ca_bundle_path: Option<String>,
    enable_proxy_discovery: Option<bool>,
    http_proxy_role: Option<String>,
}

struct Environment<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Defaults {
    pub fn from_environment() -> Result<Self> {
        Self::load(&|name| std::env::var(name).ok())
    }

    /// Single variables beat the configuration file, which beats `YT_CONFIG_PATCHES`.
    pub fn load(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Environment(variable).defaults().map_err(|error| error.with_fault(Fault::Spec))
    }

    /// Options for `proxy`, which may be an alias or a short name. They hold no token.
    pub fn options(&self, proxy: &str) -> Result<Options> {
        let settings = &self.settings;
        let mut address = settings.aliases.get(proxy).map_or(proxy, String::as_str).trim().to_owned();
        if !address.contains(['.', ':']) && !address.contains("localhost") {
            address += settings.default_suffix.as_deref().unwrap_or_default();
        }
        if !address.contains("://") && settings.prefer_https == Some(true) {
            address.insert_str(0, "https://");
        }
        Ok(Options {
            ca_file: settings.ca_bundle_path.as_ref().map(PathBuf::from),
            discover_proxies: settings.enable_proxy_discovery.unwrap_or(true),
            proxy_role: settings.http_proxy_role.clone(),
            trusted_domains: self.trusted_domains.clone(),
            ..Options::new(address.parse()?)
        })
    }
}

impl Environment<'_> {
    fn defaults(&self) -> Result<Defaults> {
        let mut config = Node::from(yson::Map::new());
        let patches = yson::parse_list_fragment(self.text("YT_CONFIG_PATCHES").unwrap_or_default());
        for patch in patches.context("YT_CONFIG_PATCHES")?.into_iter().rev() {
            merge(&mut config, patch);
        }
        if let Some(file) = self.config_file() {
            merge(&mut config, self.profile(&file).context(file.display())?);
        }
        let mut settings: Settings = yson::from_node(&config).context("the configuration of yt")?;
        let token = self.token(&mut settings)?;

        let mut proxy = settings.proxy;
        if let Some(aliases) = self.text("YT_PROXY_URL_ALIASING_CONFIG") {
            let aliases = yson::parse(aliases).context("YT_PROXY_URL_ALIASING_CONFIG")?;
            proxy.aliases = yson::from_node(&aliases).context("YT_PROXY_URL_ALIASING_CONFIG")?;
        }
        proxy.default_suffix = self.text("YT_PROXY_SUFFIX").or(proxy.default_suffix);
        proxy.http_proxy_role = self.text("YT_HTTP_PROXY_ROLE").or(proxy.http_proxy_role);
        proxy.prefer_https = self.switch("YT_PREFER_HTTPS")?.or(proxy.prefer_https);
        proxy.enable_proxy_discovery = self.switch("YT_USE_HOSTS")?.or(proxy.enable_proxy_discovery);
        proxy.ca_bundle_path = proxy.ca_bundle_path.or_else(|| self.text("REQUESTS_CA_BUNDLE"));
        let domains = self.text("YTFERRY_PROXY_DOMAINS").unwrap_or_default().to_lowercase();
        let trusted_domains = domains.split(',').map(|domain| domain.trim().trim_matches('.').to_owned()).collect();
        Ok(Defaults { proxy: self.text("YT_PROXY").or(proxy.url.take()), token, settings: proxy, trusted_domains })
    }

    fn token(&self, settings: &mut Settings) -> Result<Option<Token>> {
        if self.switch("YT_USE_TOKEN")?.or(settings.enable_token) == Some(false) {
            return Ok(None);
        }
        if let Some(token) = self.text("YT_TOKEN") {
            return Token::parse(&token).context("YT_TOKEN");
        }
        if let Some(token) = settings.token.take().filter(|token| !token.is_empty()) {
            return Token::parse(&token).context("`token` in the configuration of yt");
        }
        match self.text("YT_TOKEN_PATH").or(settings.token_path.take()) {
            Some(named) => Token::read(&self.expand_home(&named)),
            None => self.in_home(".yt/token").filter(|file| file.is_file()).map_or(Ok(None), |file| Token::read(&file)),
        }
    }

    fn config_file(&self) -> Option<PathBuf> {
        let named = self.text("YT_CONFIG_PATH").map(|file| self.expand_home(&file));
        named.or_else(|| {
            [self.in_home(".yt/config"), Some(GLOBAL_CONFIG.into())].into_iter().flatten().find(|file| file.is_file())
        })
    }

    /// The settings that `file` holds for the chosen profile.
    fn profile(&self, file: &Path) -> Result<Node> {
        let text = std::fs::read_to_string(file)?;
        let text = text.trim_start_matches('\u{feff}');
        // A parser's own message may quote the file, which can hold a token.
        let broken = |format: &str, line: usize| Error::spec(format!("line {line} is not valid {format}"));
        let config = match self.text("YT_CONFIG_FORMAT").as_deref() {
            None | Some("yson") => {
                yson::parse(text).map_err(|error| broken("YSON", error.line_and_column(text.as_bytes()).0))?
            }
            Some("json") => serde_json::from_str(text).map_err(|error| broken("JSON", error.line()))?,
            Some(other) => return Err(Error::spec(format!("YT_CONFIG_FORMAT is `{other}`, not yson or json"))),
        };
        match config.get("config_version").map(Node::as_u64) {
            None => return Ok(config),
            Some(Some(2)) => {}
            Some(_) => return Err(Error::spec("the only known `config_version` is 2")),
        }
        let profiles = config.get("profiles").and_then(Node::as_map).cloned().unwrap_or_default();
        let name = self.text("YT_CONFIG_PROFILE").or_else(|| Some(config.get("default_profile")?.as_str()?.to_owned()));
        name.as_ref().and_then(|name| profiles.get(name).cloned()).ok_or_else(|| {
            let known: Vec<_> = profiles.keys().map(ToString::to_string).collect();
            Error::spec(
                name.map_or("there is no `default_profile`".into(), |name| format!("there is no profile `{name}`")),
            )
            .with_hint(format!("set YT_CONFIG_PROFILE to one of: {}", known.join(", ")))
        })
    }

    fn text(&self, name: &str) -> Option<String> {
        (self.0)(name).filter(|value| !value.trim().is_empty())
    }

    fn switch(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value: String| value.trim().parse::<i64>().map(|number| number != 0);
        self.text(name).map(parse).transpose().map_err(|_| Error::spec(format!("{name} must be 0 or 1")))
    }

    fn in_home(&self, file: &str) -> Option<PathBuf> {
        self.text("HOME").map(|home| Path::new(&home).join(file))
    }

    fn expand_home(&self, file: &str) -> PathBuf {
        file.strip_prefix("~/").and_then(|rest| self.in_home(rest)).unwrap_or_else(|| file.into())
    }
}

fn merge(base: &mut Node, patch: Node) {
    match base.as_map_mut() {
        Some(base) if patch.as_map().is_some() => {
            for (key, value) in patch.into_map().unwrap_or_default() {
                merge(base.get_or_insert(key, Node::ENTITY), value);
            }
        }
        _ => *base = patch,
    }
}
