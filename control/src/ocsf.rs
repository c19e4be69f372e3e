//! Audit records as events of the Open Cybersecurity Schema Framework.

use std::net::IpAddr;

use serde_json::{Map, Value, json};

use crate::audit::Record;
use crate::{Answer, Event, Kind, Outcome, Side, Verdict};

const VERSION: &str = "1.8.0";

/// An enumerated value: its id and its caption.
type Choice<'a> = (u32, &'a str);

const OTHER: u32 = 99;
const INFORMATIONAL: Choice = (1, "Informational");
const LOW: Choice = (2, "Low");
const MEDIUM: Choice = (3, "Medium");
const SUCCESS: Choice = (1, "Success");
const FAILURE: Choice = (2, "Failure");
const ALLOWED: Choice = (1, "Allowed");
const DENIED: Choice = (2, "Denied");

/// In the order of their `activity_id`, from 1.
const HTTP_ACTIVITIES: [&str; 9] =
    ["Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace", "Patch"];

/// The members of a record that every event maps.
const COMMON: [&str; 5] = ["version", "time", "instance", "seq", "kind"];

struct Class {
    category: Choice<'static>,
    class: Choice<'static>,
}

const BASE: Class = Class { category: (0, "Uncategorized"), class: (0, "Base Event") };
const ENTITY: Class =
    Class { category: (3, "Identity & Access Management"), class: (3004, "Entity Management") };
const NETWORK: Class = Class { category: (4, "Network Activity"), class: (4001, "Network Activity") };
const HTTP: Class = Class { category: (4, "Network Activity"), class: (4002, "HTTP Activity") };
const API: Class = Class { category: (6, "Application Activity"), class: (6003, "API Activity") };

/// What OCSF has no place for is under `unmapped`, the chain's hashes included.
pub fn event(record: &Record) -> Value {
    let (mut event, mapped): (_, &[&str]) = match (record.decision(), record.answer()) {
        (Some(it), _) => {
            (decision(&it), &["caller", "subject", "session", "reason", "rule", "policy_revision"])
        }
        (_, Some(it)) => (answer(&it), &["approval", "title", "reason"]),
        _ => (classed(&BASE, (OTHER, &record.kind), INFORMATIONAL), &[]),
    };
    let mut unmapped: Map<String, Value> = serde_json::from_str(&record.line).unwrap_or_default();
    unmapped.retain(|key, _| !COMMON.contains(&key.as_str()) && !mapped.contains(&key.as_str()));
    event["time"] = record.time.as_millisecond().into();
    event["metadata"] = json!({
        "version": VERSION,
        "product": { "name": "Reeve", "vendor_name": "Reeve", "uid": record.instance },
        "profiles": ["host", "security_control"],
        "log_name": "audit",
        "event_code": record.kind,
        "uid": format!("{}-{}", record.instance, record.seq),
        "sequence": record.seq,
        "correlation_uid": unmapped.get("trace_id"),
        "original_time": format!("{:.6}", record.time),
    });
    event["unmapped"] = unmapped.into();
    drop_nulls(&mut event);
    event
}

fn classed(Class { category, class }: &Class, activity: Choice<'_>, severity: Choice<'_>) -> Value {
    let known_as = if activity.0 == OTHER { "Other" } else { activity.1 };
    json!({
        "category_uid": category.0,
        "category_name": category.1,
        "class_uid": class.0,
        "class_name": class.1,
        "activity_id": activity.0,
        "activity_name": activity.1,
        "type_uid": class.0 * 100 + activity.0,
        "type_name": format!("{}: {known_as}", class.1),
        "severity_id": severity.0,
        "severity": severity.1,
    })
}

fn choose(event: &mut Value, key: &str, (id, caption): Choice<'_>) {
    event[format!("{key}_id")] = id.into();
    event[key] = caption.into();
}

fn decision(it: &Event) -> Value {
    let (severity, action, disposition) = match it.verdict {
        Verdict::Allow if it.audited => (LOW, (3, "Observed"), (17, "Logged")),
        Verdict::Allow if it.approval.is_some() => (INFORMATIONAL, ALLOWED, (8, "Approved")),
        Verdict::Allow => (INFORMATIONAL, ALLOWED, ALLOWED),
        Verdict::Ask => (LOW, (OTHER, "Held"), (14, "Delayed")),
        Verdict::Deny => (MEDIUM, DENIED, (2, "Blocked")),
    };
    let mut event = match (&it.host, &it.target) {
        (Some(host), Some(path)) => request(it, host, path, severity),
        (Some(_), None) if it.verdict == Verdict::Deny => classed(&NETWORK, (5, "Refuse"), severity),
        (Some(_), None) => classed(&NETWORK, (1, "Open"), severity),
        (None, _) => call(it, severity),
    };
    let agent = json!({ "name": it.caller });
    let upstream = match &it.host {
        Some(host) if host.parse::<IpAddr>().is_ok() => json!({ "ip": host, "port": it.port }),
        Some(host) => json!({ "hostname": host, "port": it.port }),
        None => json!({ "name": it.server.as_deref().unwrap_or("reeve") }),
    };
    (event["src_endpoint"], event["dst_endpoint"]) =
        if it.from == Side::Client { (agent, upstream) } else { (upstream, agent) };
    event["actor"] = json!({
        "user": { "name": it.subject.as_ref().unwrap_or(&it.caller), "uid": it.subject },
        "app_name": it.binary,
        "session": it.session.as_ref().map(|session| json!({ "uid": session })),
    });
    choose(&mut event, "action", action);
    choose(&mut event, "disposition", disposition);
    event["message"] = it.reason.as_str().into();
    event["policy"] = json!({ "name": "Reeve policy", "version": it.policy_revision });
    event["firewall_rule"] = it.rule.as_ref().map(|rule| json!({ "name": rule })).into();
    event
}

fn request(it: &Event, host: &str, path: &str, severity: Choice<'_>) -> Value {
    let known = (1..).zip(HTTP_ACTIVITIES).find(|(_, name)| name.to_ascii_uppercase() == it.method);
    let mut event = classed(&HTTP, known.unwrap_or((OTHER, &it.method)), severity);
    event["http_request"] = json!({
        "http_method": known.map(|_| &it.method),
        "url": { "hostname": host, "port": it.port, "path": path },
    });
    event
}

fn call(it: &Event, severity: Choice<'_>) -> Value {
    let reads = ["/list", "/read", "/get"].iter().any(|verb| it.method.ends_with(verb));
    let other = if it.method.is_empty() { "Other" } else { &it.method };
    let mut event = classed(&API, if reads { (2, "Read") } else { (OTHER, other) }, severity);
    let service = it.server.as_ref().map(|server| json!({ "name": server }));
    event["api"] = json!({ "operation": it.method, "service": service });
    event["resources"] = it.target.as_ref().map(|target| json!([{ "name": target }])).into();
    event
}

fn answer(it: &Answer) -> Value {
    let (status, disposition) = match it.answer {
        Outcome::Approved => (SUCCESS, (8, "Approved")),
        Outcome::Rejected => (SUCCESS, (25, "Rejected")),
        Outcome::RolledBack => (SUCCESS, (9, "Restored")),
        Outcome::Failed => (FAILURE, (27, "Error")),
    };
    let mut event = classed(&ENTITY, (3, "Update"), if status == FAILURE { LOW } else { INFORMATIONAL });
    event["entity"] = json!({ "name": it.title, "uid": it.approval });
    choose(&mut event["entity"], "type", it.item.map(Kind::name).map_or((5, "Policy"), |kind| (OTHER, kind)));
    event["actor"] = match &it.by {
        Some(by) => json!({ "user": { "name": by.account() } }),
        None => json!({ "app_name": "Reeve" }),
    };
    choose(&mut event, "status", status);
    choose(&mut event, "disposition", disposition);
    event["message"] = format!("{}: {}", it.answer.name(), it.title).into();
    event["comment"] = it.reason.as_deref().into();
    event
}

/// OCSF leaves out what has no value.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}
