//! Gives a request its server's OAuth token, and a second try if the server turns that down.

use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, Request, Response, StatusCode};

use super::remote::Endpoint;
use crate::dial::Fetcher;
use crate::http::body::Body;
use crate::mcp::upstream::Failure;
use crate::oauth::{Access, Account, Challenge, Trouble};
use crate::settings::Transport;

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::LoginNeeded(why) => Failure::LoginNeeded(why),
            Trouble::Other(why) => Failure::Other(why),
        }
    }
}

/// Why a server has not acted on a request.
enum Objection {
    Token,
    Scopes(Challenge),
}

impl Endpoint {
    pub(super) async fn authorised(
        &self,
        account: &Arc<Account>,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Failure> {
        // The end of a session is not worth a renewal, which an exit could cut short.
        if request.method() == Method::DELETE {
            return self.with_token(request, account.last().as_deref()).await;
        }
        let fetcher = Fetcher(self.inbox.setup.dialler.clone());
        let sent = account.token(&fetcher).await?;
        if sent.is_some() && account.terms.is_login() {
            self.inbox.rests_on_login.notify_one();
        }
        let response = self.with_token(request.clone(), sent.as_deref()).await?;
        let next = match objection(&response) {
            None => return Ok(response),
            Some(Objection::Token) if sent.is_none() && self.is_keyed_otherwise(&response) => {
                match account.newer_than(None) {
                    Some(next) => next,
                    None => return Ok(response),
                }
            }
            Some(Objection::Token) => account.replace(sent, &fetcher).await?,
            Some(Objection::Scopes(challenge)) => {
                account.newer_than(sent.as_ref()).ok_or_else(|| account.lacks(&challenge))?
            }
        };
        let response = self.with_token(request, Some(&next)).await?;
        match objection(&response) {
            None => Ok(response),
            Some(Objection::Token) => Err(account.spurned().into()),
            Some(Objection::Scopes(challenge)) => Err(account.lacks(&challenge).into()),
        }
    }

    /// Whether a key among the operator's headers is the likelier cause of a 401.
    fn is_keyed_otherwise(&self, response: &Response<Body>) -> bool {
        matches!(&self.inbox.setup.transport, Transport::Http(remote) if !remote.headers.is_empty())
            && !Challenge::of(response.headers()).speaks_of_oauth()
    }

    async fn with_token(
        &self,
        mut request: Request<Bytes>,
        access: Option<&Access>,
    ) -> Result<Response<Body>, Failure> {
        if let Some(access) = access {
            let value = HeaderValue::try_from(format!("Bearer {}", access.token.expose()));
            let mut value = value.map_err(|_| Failure::new("its token cannot be in a header"))?;
            value.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        self.dial(request).await
    }
}

fn objection(response: &Response<Body>) -> Option<Objection> {
    match response.status() {
        StatusCode::UNAUTHORIZED => Some(Objection::Token),
        StatusCode::FORBIDDEN => {
            Some(Challenge::of(response.headers())).filter(|it| it.wants_more_scopes).map(Objection::Scopes)
        }
        _ => None,
    }
}
