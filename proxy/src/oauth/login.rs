//! A person's login: the authorization code grant with PKCE (OAuth 2.1, RFC 8707 and RFC 9207), and its end.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use url::{Url, form_urlencoded};

use super::discovery::{Found, discover, lists};
use super::store::{Record, Session};
use super::token::{Caller, Tokens, describe};
use super::web::Web;
use super::{Account, Client, random, registration};
use crate::Fetcher;
use crate::credentials::Secret;
use crate::text::printable;

/// An issuer that has been found, and what it will be asked for.
pub struct Login<'a> {
    pub(super) account: &'a Account,
    pub(super) web: Web<'a>,
    pub(super) found: Found,
}

/// A login that waits for the browser to come back.
pub struct Authorization<'a> {
    /// For the person to open.
    pub url: Url,
    login: Login<'a>,
    client: Client,
    redirect_uri: String,
    state: Secret,
    verifier: Secret,
}

/// The query that the browser came back with, known to be for this login.
pub struct Answer(Vec<(String, String)>);

#[derive(Debug, PartialEq, Eq)]
pub enum Logout {
    NotLoggedIn,
    Revoked,
    /// The tokens are gone from here, but for this reason some stay good until they expire.
    Forgotten(String),
}

impl<'a> Login<'a> {
    /// It asks for `more_scopes` and those of the last login, besides the usual ones.
    pub async fn discover(
        account: &'a Account,
        fetcher: &'a Fetcher,
        more_scopes: &[String],
    ) -> Result<Self, String> {
        let terms = &account.terms;
        let last =
            account.store.read()?.filter(|last| last.asked == terms.asked()).and_then(|last| last.login);
        let mut found = discover(terms, fetcher).await?;
        let kept = last.filter(|last| last.issuer == found.issuer.issuer).map(|last| last.scopes);
        let mut more = [kept.unwrap_or_default(), more_scopes.into()].concat();
        // Alone, it would take the place of the issuer's default scopes.
        if lists(&found.issuer.scopes_supported, OFFLINE) && !(more.is_empty() && found.scopes.is_empty()) {
            more.push(OFFLINE.into());
        }
        for scope in more {
            if !found.scopes.contains(&scope) {
                found.scopes.push(scope);
            }
        }
        Ok(Login { account, web: Web::of_issuer(fetcher, terms), found })
    }

    pub fn issuer(&self) -> &str {
        &self.found.issuer.issuer
    }

    pub fn scopes(&self) -> &[String] {
        &self.found.scopes
    }

    pub async fn by_browser(self, redirect_uri: &str) -> Result<Authorization<'a>, String> {
        let (terms, issuer, scopes) = (&self.account.terms, &self.found.issuer, self.found.scopes.join(" "));
        if !lists(&issuer.code_challenge_methods_supported, "S256") {
            return Err("the issuer does not say that it supports PKCE with S256, which MCP requires".into());
        }
        let page = issuer.authorization_endpoint.as_ref().ok_or("the issuer has no page to log in on")?;
        let mut url = self.web.for_browser(page).await?;
        let client =
            registration::client(terms, &self.web, issuer, CODE, Some(redirect_uri), &scopes).await?;
        let (state, verifier) = (random()?, random()?);
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &client.id),
                ("redirect_uri", redirect_uri),
            ])
            .append_pair("state", &state)
            .append_pair(
                "code_challenge",
                &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())),
            )
            .append_pair("code_challenge_method", "S256")
            .extend_pairs(terms.target(&self.found.resource, &scopes))
            // OpenID Connect gives no refresh token without it.
            .extend_pairs(self.found.scopes.iter().any(|it| it == OFFLINE).then_some(("prompt", "consent")));
        let [state, verifier] = [state, verifier].map(|text| text.as_str().into());
        Ok(Authorization { url, login: self, client, redirect_uri: redirect_uri.into(), state, verifier })
    }

    pub(super) fn caller<'c>(&'c self, client: &'c Client) -> Caller<'c> {
        Caller { web: &self.web, client, issuer: self.issuer() }
    }

    pub(super) async fn keep(self, mut client: Client, tokens: Tokens) -> Result<(), String> {
        let (account, Found { issuer, resource, scopes }) = (self.account, self.found);
        let (terms, store) = (&account.terms, &account.store);
        client.secret.take_if(|_| terms.client.is_some());
        let session = Session {
            began: Timestamp::now(),
            issuer: issuer.issuer,
            token_endpoint: issuer.token_endpoint,
            revocation_endpoint: issuer.revocation_endpoint,
            client,
            resource,
            scopes,
            ended: None,
        };
        let locked = store.lock().await?;
        // Read again, since a newer release may have written it while the person was away.
        let (last, record) = (store.read()?, terms.record(tokens, Some(session)));
        locked.write(&record)?;
        drop(locked);
        let client_of = |it: &Record| it.login.as_ref().map(|it| (it.issuer.clone(), it.client.id.clone()));
        match last {
            // An issuer may end all of one person's tokens for a client together (RFC 7009, section 2.1).
            Some(last) if client_of(&last) == client_of(&record) => {
                tracing::info!("the last login's tokens are not revoked, which could end this one's too");
            }
            Some(last) => {
                if let Logout::Forgotten(why) = account.revoke(&self.web, last).await {
                    tracing::warn!("not every token of the last login is revoked ({})", printable(&why));
                }
            }
            None => {}
        }
        Ok(())
    }
}

const CODE: &str = "authorization_code";
const OFFLINE: &str = "offline_access";

impl Authorization<'_> {
    /// `None` unless it carries this login's `state`: any page and any local user can call the listener.
    pub fn recognise(&self, query: &str) -> Option<Answer> {
        let answer = Answer(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        (Secret::from(answer.get("state").ok()??) == self.state).then_some(answer)
    }

    /// Trades the code for tokens, and stores them.
    pub async fn finish(self, answer: Answer) -> Result<(), String> {
        let Found { issuer, resource, .. } = &self.login.found;
        // First, since not even an error is to be believed of an answer from elsewhere.
        match answer.get("iss")? {
            Some(named) if named != issuer.issuer => return Err("the answer came from another issuer".into()),
            None if issuer.authorization_response_iss_parameter_supported == Some(true) => {
                return Err("the answer does not name its issuer, as this issuer says that it does".into());
            }
            _ => {}
        }
        if let Some(code) = answer.get("error")? {
            return Err(format!(
                "the issuer refused: {:.300}",
                describe(code, answer.get("error_description")?)
            ));
        }
        let mut form = vec![
            ("grant_type", CODE),
            ("code", answer.get("code")?.ok_or("the answer holds no code")?),
            ("code_verifier", self.verifier.expose()),
            ("redirect_uri", &self.redirect_uri),
        ];
        form.extend(self.login.account.terms.target(resource, ""));
        let tokens = self.login.caller(&self.client).tokens(&issuer.token_endpoint, form).await?;
        self.login.keep(self.client, tokens).await
    }
}

impl Answer {
    fn get(&self, name: &str) -> Result<Option<&str>, String> {
        let mut values = self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str());
        let first = values.next();
        values.next().map_or(Ok(first), |_| Err(format!("the answer holds `{name}` twice")))
    }
}

impl Account {
    /// Removes the login, and has its issuer revoke the tokens (RFC 7009).
    pub async fn log_out(&self, fetcher: &Fetcher) -> Result<Logout, String> {
        let locked = self.store.lock().await?;
        let record = self.store.read()?;
        // A damaged file too, since tokens may be left in it.
        locked.remove()?;
        drop(locked);
        let Some(record) = record else { return Ok(Logout::NotLoggedIn) };
        Ok(self.revoke(&Web::of_issuer(fetcher, &self.terms), record).await)
    }

    async fn revoke(&self, web: &Web<'_>, record: Record) -> Logout {
        let Record { login: Some(login), access, refresh_token, .. } = record else {
            return Logout::NotLoggedIn;
        };
        let Some(endpoint) = &login.revocation_endpoint else {
            return Logout::Forgotten("the issuer has no way to revoke them".into());
        };
        let client = self.terms.client_of(&login);
        let caller = Caller { web, client: &client, issuer: &login.issuer };
        let refresh = refresh_token.map(|token| ("refresh_token", token));
        let mut failures = Vec::new();
        for (hint, token) in refresh.into_iter().chain([("access_token", access.token)]) {
            let form = vec![("token", token.expose()), ("token_type_hint", hint)];
            if let Err(why) = caller.post(endpoint, form).await {
                failures.push(format!("`{hint}`: {why}"));
            }
        }
        if failures.is_empty() { Logout::Revoked } else { Logout::Forgotten(failures.join("; ")) }
    }
}
