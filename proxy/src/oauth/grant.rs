//! Getting a token with nobody there: by a refresh token, or by the client's own credentials.

use super::discovery::discover;
use super::store::{Record, Session, VERSION};
use super::token::{Caller, Form, Rebuff, Tokens};
use super::web::Web;
use super::{Client, Grant, Terms};
use crate::Fetcher;
use crate::credentials::Secret;

impl Terms {
    /// The record that follows `last`.
    pub(super) async fn renew(&self, fetcher: &Fetcher, last: Option<&Record>) -> Result<Record, Rebuff> {
        let web = Web::of_issuer(fetcher, self);
        let mut refresh = last.and_then(|last| last.refresh_token.as_ref());
        let login = last.and_then(|last| last.login.as_ref());
        let tokens = if let Some(login) = login {
            let form = self.form(refresh, &login.resource, "");
            let client = self.client_of(login);
            Caller { web: &web, client: &client, issuer: &login.issuer }
                .tokens(&login.token_endpoint, form)
                .await?
        } else {
            refresh =
                if let Grant::RefreshToken(first) = &self.grant { refresh.or(Some(first)) } else { None };
            let found = discover(self, fetcher).await.map_err(Rebuff::Failed)?;
            let mut client = self.client.clone().ok_or(Rebuff::Failed("there is no `client_id`".into()))?;
            client.secret_in.get_or_insert(found.issuer.secret_in());
            // A refresh token keeps the scopes that it was given, unless the operator narrows them.
            let scopes = if refresh.is_some() && self.scopes.is_none() {
                String::new()
            } else {
                found.scopes.join(" ")
            };
            let caller = Caller { web: &web, client: &client, issuer: &found.issuer.issuer };
            caller.tokens(&found.issuer.token_endpoint, self.form(refresh, &found.resource, &scopes)).await?
        };
        // An issuer that does not rotate the refresh token need not repeat it.
        let refresh = refresh.map(|used| tokens.refresh.clone().unwrap_or_else(|| used.clone()));
        Ok(self.record(Tokens { refresh, ..tokens }, login.cloned()))
    }

    pub(super) fn record(&self, tokens: Tokens, login: Option<Session>) -> Record {
        Record {
            version: VERSION,
            asked: self.asked(),
            access: tokens.access,
            refresh_token: tokens.refresh,
            login,
        }
    }

    /// The client of a login, with the secret that the config has for it now.
    pub(super) fn client_of(&self, login: &Session) -> Client {
        let is_its_issuer =
            self.issuer.as_ref().is_some_and(|it| super::discovery::is_same_issuer(it, &login.issuer));
        match self.client.as_ref().filter(|own| is_its_issuer && own.id == login.client.id) {
            Some(own) => Client { secret_in: own.secret_in.or(login.client.secret_in), ..own.clone() },
            None => login.client.clone(),
        }
    }

    /// What a token is to be good for.
    pub(super) fn target<'a>(&'a self, resource: &'a Option<String>, scopes: &'a str) -> Form<'a> {
        let fields = [
            ("resource", resource.as_deref()),
            ("audience", self.audience.as_deref()),
            ("scope", Some(scopes)),
        ];
        fields
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)))
            .collect()
    }

    fn form<'a>(
        &'a self,
        refresh: Option<&'a Secret>,
        resource: &'a Option<String>,
        scopes: &'a str,
    ) -> Form<'a> {
        let mut form = match refresh {
            Some(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token.expose())],
            None => vec![("grant_type", "client_credentials")],
        };
        form.extend(self.target(resource, scopes));
        form
    }
}
