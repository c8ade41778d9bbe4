//! Gets a client ID from an authorization server that hands them out (RFC 7591).

use serde_json::json;
use ureq::http::Method;

use super::endpoint::{self, Answer};
use super::{Authentication, Client, Discovery, origin};
use crate::error::Result;
use crate::text::escape;

const REMEDY: &str = "register a client with the provider, and pass its ID with --client-id";

impl Discovery {
    /// Registers a new client.
    pub fn register(&self, redirect_uri: &str, scope: &str) -> Result<Client> {
        let Some(url) = self.endpoint("registration_endpoint")? else {
            bail!("the authorization server does not register clients by itself; {REMEDY}");
        };
        let needs_secret = !self.offers(Authentication::None) && self.offers(self.secret_authentication());
        let authentication = if needs_secret { self.secret_authentication() } else { Authentication::None };
        let mut request = json!({
            "client_name": env!("CARGO_PKG_NAME"),
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": authentication.name(),
        });
        if !scope.is_empty() {
            request["scope"] = scope.into();
        }
        let headers = [("content-type", "application/json"), ("accept", "application/json")];
        let Answer { status, json } = endpoint::send(Method::POST, &url, &headers, &request.to_string())?;
        let text = |key| json[key].as_str().filter(|text| !text.is_empty());
        let Some(id) = text("client_id").filter(|_| status.is_success()) else {
            let why = text("error_description").or(text("error"));
            let why = why.map_or(String::new(), |why| format!(": {}", escape::shortened(why, 400)));
            bail!("{} registered no OAuth client ({status}{why}); if it uses OAuth, {REMEDY}", origin(&url));
        };
        let mut client = self.client(id, text("client_secret"), redirect_uri, scope)?;
        if let Some(method) = text("token_endpoint_auth_method") {
            client.authentication = Authentication::parse(method)?;
        }
        Ok(client)
    }
}
