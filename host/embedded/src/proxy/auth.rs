//! Who a request is from.

use std::net::IpAddr;

use http::StatusCode;
use http::uri::Authority;

use super::Refusal;
use crate::cluster::Cluster;
use crate::error::{code, error};
use crate::http::Request;
use crate::master::ROOT_USER;
use crate::tokens::is_same_secret;

pub(crate) struct Gate {
    /// Takes any request from this machine as root's.
    pub open: bool,
    /// The token of `local://`, which is root's.
    pub owner_token: String,
}

pub(crate) struct Caller {
    pub user: String,
    /// The token that the user came with, if it may be shown to another cluster.
    pub token: Option<String>,
}

impl Gate {
    pub(super) fn authenticate(&self, cluster: &Cluster, request: &Request) -> Result<Caller, Refusal> {
        let unauthorized = |message: &str| (StatusCode::UNAUTHORIZED, error!(INVALID_CREDENTIALS, "{message}"));
        let token = match request.header("authorization").map(|header| header.strip_prefix("OAuth ")) {
            Some(None) => return Err(unauthorized("Malformed Authorization header").into()),
            token => token.flatten(),
        };
        let is_owner = token.is_some_and(|token| is_same_secret(&self.owner_token, token));
        let user = match token {
            _ if is_owner => ROOT_USER,
            _ if self.open && may_be_from_a_web_page(request) => {
                let error = error!(AUTHENTICATION, "A cluster without a token serves only programs on its own machine");
                return Err((StatusCode::FORBIDDEN, error).into());
            }
            _ if self.open => ROOT_USER,
            None => return Err(unauthorized("Client is missing credentials").into()),
            Some(token) => cluster.options.tokens.user_of(token).ok_or_else(|| unauthorized("Invalid token"))?,
        };
        let acting = request.header("x-yt-user-name").unwrap_or(user);
        let admitted = cluster.with_master(|master| match acting == user || master.is_superuser(user) {
            true => master.admit(acting),
            false => Err(error!(AUTHENTICATION, "Only superusers may impersonate other users")),
        });
        match admitted {
            Ok(()) => Ok(Caller { user: acting.to_owned(), token: token.filter(|_| !is_owner).map(str::to_owned) }),
            Err(error) if error.code == code::AUTHENTICATION => Err((StatusCode::FORBIDDEN, error).into()),
            Err(error) => Err(error!("Request failed").caused_by(error).into()),
        }
    }
}

/// A browser lets any site send requests to a loopback port, or point a name of its own at one.
fn may_be_from_a_web_page(request: &Request) -> bool {
    let is_local = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    };
    request.headers.contains_key("origin")
        || request.header("host").is_some_and(|host| !host.parse().is_ok_and(is_local))
}
