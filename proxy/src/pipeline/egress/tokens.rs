//! Providers' OAuth tokens. One is fetched only for a request that is allowed and asks for it, and that request is
//! then examined again, to be given it.

use std::sync::Arc;

use super::Denial;
use crate::credentials::Key;
use crate::dial::{Dialler, Fetcher};
use crate::oauth::{Access, Account};
use crate::settings::Settings;

/// The tokens that a request carries.
#[derive(Default)]
pub(crate) struct Lent(Vec<(Arc<Account>, Arc<Access>)>);

/// The accounts among the credentials that a request has `used`, if there are any.
pub(super) fn wanted(settings: &Settings, used: &[String]) -> Option<Vec<Arc<Account>>> {
    if used.is_empty() {
        return None;
    }
    let keys = settings.providers.iter().flat_map(|provider| &provider.keys);
    let accounts = keys.filter_map(Key::account).filter(|it| used.contains(&it.terms.name));
    Some(accounts.cloned().collect::<Vec<_>>()).filter(|accounts| !accounts.is_empty())
}

impl Lent {
    pub(super) async fn of(accounts: Vec<Arc<Account>>, dialler: &Arc<Dialler>) -> Result<Self, Denial> {
        let mut lent = Vec::new();
        for account in accounts {
            let access = account.token(&Fetcher(dialler.clone())).await.map_err(|trouble| {
                Denial::new("credential_unavailable", format!("`{}`: {trouble}", account.terms.name))
            })?;
            lent.extend(access.map(|access| (account, access)));
        }
        Ok(Lent(lent))
    }

    /// The upstream has answered 401. The agent's request is not sent twice, but its next one gets a new token.
    pub(crate) fn doubt(&self) {
        self.0.iter().for_each(|(account, access)| account.doubt(access));
    }
}
