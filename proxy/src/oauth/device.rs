//! A login that is finished on another device, with a short code (RFC 8628).

use std::time::Duration;

use tokio::time::sleep;
use url::Url;

use super::token::{Rebuff, seconds};
use super::{Client, Login, registration};
use crate::credentials::Secret;

const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The wait between two questions unless the issuer names one, and what `slow_down` adds to it.
const INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Questions in a row that get no answer, after which the login fails.
const MAX_FAILURES: u32 = 3;

pub struct Device<'a> {
    /// For the person to open.
    pub url: Url,
    /// For the person to enter there. It is the issuer's text.
    pub user_code: String,
    login: Login<'a>,
    client: Client,
    code: Secret,
    interval: Duration,
}

impl<'a> Login<'a> {
    pub async fn by_device(self) -> Result<Device<'a>, String> {
        let (terms, issuer, scopes) = (&self.account.terms, &self.found.issuer, self.found.scopes.join(" "));
        let endpoint = issuer.device_authorization_endpoint.as_ref();
        let endpoint = endpoint.ok_or("the issuer has no device codes: use `--no-browser` instead")?;
        let client = registration::client(terms, &self.web, issuer, GRANT, None, &scopes).await?;
        let given = self.caller(&client).post(endpoint, terms.target(&self.found.resource, &scopes)).await?;
        let text =
            |name| given[name].as_str().ok_or_else(|| format!("the issuer's answer holds no `{name}`"));
        let page =
            text("verification_uri_complete").or(text("verification_url")).or(text("verification_uri"))?;
        Ok(Device {
            url: self.web.for_browser(page).await?,
            user_code: format!("{:.64}", text("user_code")?),
            code: text("device_code")?.into(),
            interval: seconds(&given["interval"])
                .map_or(INTERVAL, |it| it.unsigned_abs().max(SHORTEST_INTERVAL)),
            login: self,
            client,
        })
    }
}

impl Device<'_> {
    /// Asks until the person has answered or the code has expired, and stores the tokens.
    pub async fn finish(mut self) -> Result<(), String> {
        let (found, mut failures) = (&self.login.found, 0);
        let tokens = loop {
            sleep(self.interval).await;
            let mut form = vec![("grant_type", GRANT), ("device_code", self.code.expose())];
            form.extend(self.login.account.terms.target(&found.resource, ""));
            match self.login.caller(&self.client).tokens(&found.issuer.token_endpoint, form).await {
                Ok(tokens) => break tokens,
                Err(Rebuff::Refused { code, .. }) if code == "authorization_pending" => failures = 0,
                Err(Rebuff::Refused { code, .. }) if code == "slow_down" => self.interval += INTERVAL,
                Err(Rebuff::Failed(_)) if failures + 1 < MAX_FAILURES => failures += 1,
                Err(rebuff) => return Err(rebuff.into()),
            }
        };
        self.login.keep(self.client, tokens).await
    }
}
