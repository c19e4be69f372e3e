//! The agents that have a preset. Their policies are in policies/presets/.

use super::Agent;
use super::login::{Credential, Login, Place, Store};

pub(super) const AGENTS: [Agent; 3] = [CLAUDE_CODE, CODEX, GEMINI];

const CLAUDE_STORE: Store =
    Store { variable: "CLAUDE_CONFIG_DIR", folder: ".claude", file: ".credentials.json" };
const ANTHROPIC: &[&str] = &["api.anthropic.com"];

const CLAUDE_CODE: Agent = Agent {
    preset: "claude-code",
    logins: &[
        Login { what: "ANTHROPIC_API_KEY", credentials: &[variable("ANTHROPIC_API_KEY")], hosts: ANTHROPIC },
        Login {
            what: "CLAUDE_CODE_OAUTH_TOKEN",
            credentials: &[variable("CLAUDE_CODE_OAUTH_TOKEN")],
            hosts: ANTHROPIC,
        },
        Login {
            what: "your stored login, which only `claude` outside the sandbox renews",
            credentials: &[stored("CLAUDE_CODE_OAUTH_TOKEN", CLAUDE_STORE, "/claudeAiOauth/accessToken")],
            hosts: ANTHROPIC,
        },
    ],
    login_help: "set ANTHROPIC_API_KEY, or log in with `claude` outside the sandbox",
    settings: &[".claude.json", ".claude/settings.json"],
    script: include_str!("homes/claude-code.sh"),
};

const CODEX_STORE: Store = Store { variable: "CODEX_HOME", folder: ".codex", file: "auth.json" };
/// Codex asks the second for its list of models, whichever way it has logged in.
const OPENAI: &[&str] = &["api.openai.com", "chatgpt.com"];

const CODEX: Agent = Agent {
    preset: "codex",
    logins: &[
        Login { what: "CODEX_API_KEY", credentials: &[variable("CODEX_API_KEY")], hosts: OPENAI },
        Login {
            what: "your stored ChatGPT login, which only `codex` outside the sandbox renews",
            credentials: &[
                stored("CHATGPT_ACCESS_TOKEN", CODEX_STORE, "/tokens/access_token"),
                Credential {
                    header: Some("ChatGPT-Account-Id"),
                    ..stored("CHATGPT_ACCOUNT_ID", CODEX_STORE, "/tokens/account_id")
                },
            ],
            hosts: &["chatgpt.com"],
        },
        Login {
            what: "your stored API key",
            credentials: &[stored("OPENAI_API_KEY", CODEX_STORE, "/OPENAI_API_KEY")],
            hosts: OPENAI,
        },
        Login { what: "OPENAI_API_KEY", credentials: &[variable("OPENAI_API_KEY")], hosts: OPENAI },
    ],
    login_help: "set OPENAI_API_KEY, or run `codex login` outside the sandbox",
    settings: &[".codex/auth.json", ".codex/config.toml"],
    script: include_str!("homes/codex.sh"),
};

const GEMINI: Agent = Agent {
    preset: "gemini",
    logins: &[Login {
        what: "GEMINI_API_KEY",
        credentials: &[variable("GEMINI_API_KEY")],
        hosts: &["generativelanguage.googleapis.com"],
    }],
    login_help: "set GEMINI_API_KEY",
    settings: &[".gemini/settings.json"],
    script: include_str!("homes/gemini.sh"),
};

const fn variable(name: &'static str) -> Credential {
    Credential { name, from: Place::Env(name), header: None }
}

const fn stored(name: &'static str, store: Store, pointer: &'static str) -> Credential {
    Credential { name, from: Place::File(store, pointer), header: None }
}
