//! Nothing here opens a connection.

use std::path::Path;

use ytferry_engine::{Fault, Result};
use ytferry_yt::{Address, Defaults};

/// Every case has a configuration file of its own, so that the machine's is never read.
fn load(config: &str, token_file: Option<&str>, variables: &[(&str, &str)]) -> Result<Defaults> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".yt")).unwrap();
    std::fs::write(home.path().join(".yt/config"), config).unwrap();
    token_file.inspect(|token| std::fs::write(home.path().join(".yt/token"), token).unwrap());
    let home = [("HOME", home.path().to_str().unwrap())];
    Defaults::load(&|name| {
        variables.iter().chain(&home).find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
    })
}

fn token(defaults: Result<Defaults>) -> Option<String> {
    defaults.unwrap().token.map(|token| token.reveal().to_owned())
}

#[test]
fn the_token_comes_from_the_variable_then_the_profile_then_the_file() {
    assert_eq!(token(load("{token=b}", Some("c"), &[("YT_TOKEN", "a")])).unwrap(), "a");
    assert_eq!(token(load("{token=b}", Some("c"), &[("YT_TOKEN", "")])).unwrap(), "b");
    assert_eq!(token(load("{}", Some("\u{feff}c\r\n"), &[])).unwrap(), "c");
    assert_eq!(token(load("{token=b}", None, &[("YT_USE_TOKEN", "0")])), None);
    assert_eq!(token(load("{}", None, &[])), None);
    assert!(load("{}", Some("c"), &[("YT_TOKEN_PATH", "~/absent")]).unwrap_err().message.contains("absent"));
    assert!(!load("{}", Some("two words"), &[]).unwrap_err().message.contains("words"));
}

#[test]
fn profiles_aliases_and_suffixes_shape_the_address() {
    let config = r#"{config_version=2; default_profile=east; profiles={
        east={proxy={url=east; default_suffix=".yt.example"; prefer_https=%true; ca_bundle_path="/ca.pem"}; pool=x};
        west={proxy={url=w; aliases={w="west.example:8080"}; enable_proxy_discovery=%false}};
    }}"#;
    let options = |variables: &[(&str, &str)]| {
        let defaults = load(config, Some("t"), variables).unwrap();
        defaults.options(defaults.proxy.as_ref().unwrap()).unwrap()
    };
    let (east, west) = (options(&[]), options(&[("YT_CONFIG_PROFILE", "west")]));
    assert_eq!((east.name.as_str(), east.ca_file.as_deref()), ("https://east.yt.example", Some(Path::new("/ca.pem"))));
    assert_eq!((west.name.as_str(), west.discover_proxies, west.token), ("http://west.example:8080", false, None));
    assert_eq!(options(&[("YT_PROXY", "north"), ("YT_PREFER_HTTPS", "0")]).name, "http://north.yt.example");
    assert!(!options(&[("YT_CONFIG_PATCHES", "{proxy={enable_proxy_discovery=%false}}")]).discover_proxies);
    assert!(load(config, None, &[("YT_CONFIG_PROFILE", "south")]).unwrap_err().hint.unwrap().contains("east, west"));
}

#[test]
fn a_configuration_may_be_json_and_a_broken_one_is_not_quoted() {
    assert_eq!(
        token(load(r#"{"token": "j", "token_path": null}"#, None, &[("YT_CONFIG_FORMAT", "json")])).unwrap(),
        "j"
    );
    let error = load("{\ntoken=hunter2 hunter2}", None, &[]).unwrap_err();
    assert!(
        error.fault == Fault::Spec && error.message.contains("line 2") && !error.message.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn addresses_are_normalised_and_checked() {
    assert_eq!("YT.example".parse::<Address>().unwrap(), "http://yt.example:80/".parse().unwrap());
    for wrong in ["", "ftp://yt.example", "https://yt.example/navigation?path=//home", "me:hunter2@yt.example"] {
        let error = wrong.parse::<Address>().unwrap_err();
        assert!(error.fault == Fault::Spec && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_token_follows_a_proxy_only_within_its_domain() {
    let trusted = ["data.example".to_owned(), String::new()];
    for (proxy, other, allowed) in [
        ("https://yt.corp.example", "https://n1.yt.corp.example", true),
        ("https://yt.corp.example", "https://n1.corp.example:8443", true),
        ("https://yt.corp.example", "https://n1.data.example", true),
        ("https://yt.corp.example", "http://yt.corp.example", false),
        ("https://yt.corp.example", "https://notcorp.example", false),
        ("https://corp.example", "https://other.example", false),
        ("https://corp.co.uk", "https://other.co.uk", false),
        ("https://yt.corp.co.uk", "https://n1.corp.co.uk", true),
        ("yt.corp.example", "localhost", false),
        ("192.0.2.1", "192.0.2.2", false),
        ("localhost:80", "127.0.0.1:81", true),
    ] {
        assert_eq!(
            proxy.parse::<Address>().unwrap().vouches_for(&other.parse().unwrap(), &trusted),
            allowed,
            "{other}"
        );
    }
}
