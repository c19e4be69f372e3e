//! What an instance might say.

use jiff::Timestamp;
use reeve_control::{
    Author, Boundary, BoundaryResult, Cause, Coverage, EffectivePolicy, Event, Finding, InstanceStatus, Kind,
    LiveEvent, Mode, Pending, Protection, Revision, SandboxStatus, ServerState, ServerStatus, Severity,
    TermKind, Verdict,
};
use serde_json::json;

use super::INSTANCE;
use crate::link::Reply;

const POLICY: &str = "/srv/app/policy.yaml";
const RULE: &str = "\
tool_policies:
  files:
    rules:
      - allow: { tool: write_file, arguments: { path: { under: /srv/docs } } }
";

/// Counted from when a test begins.
pub(super) fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_780_000_000 + seconds).unwrap()
}

pub(super) fn status() -> InstanceStatus {
    let server = |name: &str, state, error: Option<&str>| ServerStatus {
        name: name.into(),
        transport: "stdio".into(),
        state,
        connections: usize::from(error.is_none()),
        restarts: if error.is_some() { 3 } else { 0 },
        revision: error.is_none().then(|| "2025-11-25".into()),
        error: error.map(Into::into),
    };
    let protections = [
        ("files", Coverage::Full, "a mount namespace, and Landlock"),
        ("network", Coverage::Full, "a network namespace with only the proxy"),
        ("memory", Coverage::Partial, "for each process, as there is no cgroup to use"),
    ];
    let protection = |(name, enforced, detail): (&str, _, &str)| Protection {
        name: name.into(),
        enforced,
        detail: detail.into(),
    };
    InstanceStatus {
        id: INSTANCE.into(),
        pid: 4242,
        mode: Mode::Run,
        version: "0.1.0".into(),
        started: time(-600),
        config: "/srv/app/reeve.yaml".into(),
        listen: None,
        url: None,
        policy_revision: "67b25bd0c9c2c995".into(),
        reloads: 2,
        reload_error: None,
        audit_error: None,
        servers: vec![
            server("files", ServerState::Running, None),
            server("search", ServerState::Failed, Some("it exited with status 1")),
        ],
        sandboxes: vec![SandboxStatus {
            name: "coder".into(),
            backend: "native".into(),
            command: vec!["agent".into(), "--fix".into()],
            protections: protections.map(protection).into(),
        }],
    }
}

pub(super) fn decision(seq: u64, verdict: Verdict, method: &str, path: &str) -> LiveEvent {
    let is_allowed = verdict == Verdict::Allow;
    let event = Event {
        caller: "coder".into(),
        door: "sandbox".into(),
        host: Some("api.github.com".into()),
        port: Some(443),
        binary: Some("/usr/bin/gh".into()),
        method: method.into(),
        target: Some(path.into()),
        verdict,
        rule: is_allowed.then(|| "network_policies.github.endpoints[0].access".into()),
        reason: format!("{} rule allows `{method} {path}`", if is_allowed { "a" } else { "no" }),
        policy_revision: "67b25bd0c9c2c995".into(),
        protocol: Some("rest".into()),
        ..Event::default()
    };
    LiveEvent { time: time(seq.min(9) as i64 - 9), instance: INSTANCE.into(), seq, event }
}

pub(super) fn decisions() -> Vec<LiveEvent> {
    vec![
        decision(1, Verdict::Allow, "GET", "/repos/acme/app"),
        decision(2, Verdict::Deny, "DELETE", "/repos/acme/app"),
        decision(4, Verdict::Allow, "GET", "/repos/acme/app/pulls"),
        decision(5, Verdict::Deny, "PATCH", "/issues/1"),
        decision(8, Verdict::Deny, "PATCH", "/issues/2"),
    ]
}

pub(super) fn proposal(id: &str) -> Pending {
    let finding =
        |severity, message: &str| Finding { severity, code: String::new(), message: message.into() };
    Pending {
        id: id.into(),
        token: format!("token of {id}"),
        title: "files: write_file".into(),
        caller: "coder".into(),
        intent: Some("To fix the typo that I was asked to fix".into()),
        created: time(-20),
        count: 1,
        rule: Some(RULE.into()),
        examples: vec![r#"files: write_file {"path":"/srv/docs/a"}"#.into()],
        findings: vec![
            finding(Severity::High, "more calls could use the credential of `files`"),
            finding(Severity::Medium, "`write_file` is new for `files`"),
        ],
        boundary: Boundary { result: BoundaryResult::WithinBoundary, detail: None },
        terms: vec![TermKind::For, TermKind::Always],
        ..Pending::default()
    }
}

pub(super) fn held(id: &str, request: &str) -> Pending {
    Pending {
        kind: Kind::Call,
        intent: None,
        reason: Some("tool_policies.files.ask_rules[0] asks about `write_file`".into()),
        deadline: Some(time(45)),
        request: Some(request.into()),
        request_bytes: request.len(),
        terms: vec![TermKind::Once, TermKind::For, TermKind::Always],
        ..proposal(id)
    }
}

pub(super) fn call(id: &str) -> Pending {
    let params =
        json!({"name": "write_file", "arguments": {"content": "Ask us", "path": "/srv/docs/faq.md"}});
    held(id, &format!("{:#}", json!({"server": "files", "body": {"method": "tools/call", "params": params}})))
}

pub(super) fn outside(id: &str) -> Pending {
    let detail = Some("it exceeds the boundary: files: write_file {\"path\":\"/srv/docs/a\"}".into());
    Pending {
        author: Author::Reeve,
        intent: None,
        count: 12,
        boundary: Boundary { result: BoundaryResult::ExceedsBoundary, detail },
        terms: Vec::new(),
        ..proposal(id)
    }
}

pub(super) fn change(kind: Kind, title: &str, diff: &str) -> Pending {
    Pending {
        id: "c0ffee".into(),
        kind,
        title: title.into(),
        author: Author::Reeve,
        created: time(-90),
        diff: Some(diff.into()),
        terms: vec![TermKind::Always],
        ..Pending::default()
    }
}

pub(super) fn policies() -> Reply {
    let policy = EffectivePolicy {
        policy: POLICY.into(),
        callers: vec!["coder".into()],
        policy_revision: "67b25bd0c9c2c995".into(),
        yaml: format!("version: 1\n{RULE}"),
        warnings: vec!["policy.yaml:4:9: `search` has no rules".into()],
    };
    let revision = |(revision, cause, tool): (u64, _, &str)| Revision {
        policy: POLICY.into(),
        revision,
        time: time(revision as i64 * 100 - 400),
        cause,
        by: None,
        summary: format!("files: {tool}"),
        diff: format!("@@ -4,1 +4,2 @@\n     rules:\n+      - allow: {{ tool: {tool} }}\n"),
    };
    let history = [(2, Cause::Automatic, "list_directory"), (1, Cause::Approval, "write_file")];
    Reply::Policies(vec![policy], history.map(revision).into())
}
