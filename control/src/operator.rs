//! Who gave an answer.

use std::{env, fmt, fs};

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 256;
/// Linux's `loginuid` for a process that no login began.
const NO_LOGIN: u32 = u32::MAX;

/// A process that answers, as the kernel knows it.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    uid: u32,
    login_uid: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operator {
    /// The account that the answering process ran as. Its number, if it has no name.
    pub user: String,
    pub uid: u32,
    /// The account that logged in, which `sudo` and `su` do not change.
    pub login: Option<String>,
    /// Who the process said that it acts for. Nothing has checked it.
    pub claimed: Option<String>,
}

impl Peer {
    fn this_process() -> Self {
        Peer::new(rustix::process::geteuid().as_raw(), std::process::id().try_into().ok())
    }

    pub(crate) fn new(uid: u32, pid: Option<i32>) -> Self {
        let login = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/loginuid")).ok());
        Peer { uid, login_uid: login.and_then(|uid| uid.trim().parse().ok()).filter(|uid| *uid != NO_LOGIN) }
    }

    /// Blocks, since the names may come from a directory server.
    pub fn operator(self, claimed: Option<String>) -> Operator {
        let claimed = claimed.as_deref().map(str::trim).filter(|name| !name.is_empty());
        Operator {
            user: account(self.uid),
            uid: self.uid,
            login: self.login_uid.map(account),
            claimed: claimed.map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()),
        }
    }
}

fn account(uid: u32) -> String {
    uzers::get_user_by_uid(uid).map_or_else(|| uid.to_string(), |user| user.name().to_string_lossy().into())
}

impl Operator {
    pub fn of_this_process() -> Self {
        Peer::this_process().operator(Operator::own_claim())
    }

    /// Who this process acts for, by its environment.
    pub fn own_claim() -> Option<String> {
        ["REEVE_OPERATOR", "SUDO_USER"]
            .into_iter()
            .find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()))
    }

    /// The person, as far as the kernel vouches for one.
    pub fn account(&self) -> &str {
        self.login.as_deref().unwrap_or(&self.user)
    }
}

/// A claim never stands alone, so it cannot pass for the kernel's word.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.claimed.as_deref().filter(|claimed| *claimed != self.account()) {
            Some(claimed) => write!(f, "{} (for {claimed:?})", self.account()),
            None => f.write_str(self.account()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_comes_before_the_account_and_a_claim_after_both() {
        let shown = |login_uid, claimed: &str| {
            Peer { uid: 4_000_000_001, login_uid }.operator(Some(claimed.into())).to_string()
        };
        assert_eq!(shown(None, " "), "4000000001");
        assert_eq!(shown(Some(0), "root"), "root");
        assert_eq!(shown(Some(0), "ada\n"), "root (for \"ada\")");
        assert_eq!(shown(None, &"é".repeat(200)), format!("4000000001 (for \"{}\")", "é".repeat(128)));
    }
}
