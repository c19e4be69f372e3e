//! What a token says (RFC 7519), held against the config.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{ANYONE, Fault, Holder, Oidc, Withdrawal};

/// How far ahead the issuer's clock may be. An expiry gets no such grace.
const SKEW_SECONDS: f64 = 60.0;
const MAX_SUBJECT_BYTES: usize = 256;

type Claims = Map<String, Value>;

pub(super) fn read(claims: &Claims, path: &str, rules: &Arc<Oidc>, now: Timestamp) -> Result<Holder, Fault> {
    let require = |holds: bool, otherwise| holds.then_some(()).ok_or(Fault::Invalid(otherwise));
    require(claims.get("iss").is_some_and(|issuer| *issuer == rules.issuer), "is from another issuer")?;
    require(texts(claims.get("aud")).any(|it| rules.is_audience(it, path)), "is for another audience")?;
    let expires = claims.get("exp").and_then(Value::as_f64).ok_or(Fault::Invalid("has no expiry"))?;
    let now = now.as_duration().as_secs_f64();
    require(now < expires, "has expired")?;
    let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + SKEW_SECONDS);
    require(claims.get("nbf").is_none_or(has_begun), "is not valid yet")?;
    require(!claims.contains_key("cnf"), "is bound to a key, and so is not a bearer token")?;
    let subject = claim(claims, &rules.subject_claim).and_then(Value::as_str).unwrap_or_default();
    let is_a_name = (1..=MAX_SUBJECT_BYTES).contains(&subject.len()) && !subject.contains(char::is_control);
    require(is_a_name && subject != ANYONE, "has no subject that can be used")?;
    // Many issuers let people type in any address.
    let is_verified = claims.get("email_verified").is_none_or(|it| *it == true || *it == "true");
    require(rules.subject_claim != "email" || is_verified, "has an email address that is not verified")?;
    Ok(Holder {
        subject: subject.into(),
        expires: Timestamp::from_millisecond((expires * 1e3) as i64).unwrap_or(Timestamp::MAX),
        withdrawal: Withdrawal::default(),
        groups: groups(claims, &rules.groups_claim),
        rules: rules.clone(),
    })
}

pub(super) fn has_scopes(claims: &Claims, scopes: &[String]) -> bool {
    let granted = || texts(claims.get("scope")).chain(texts(claims.get("scp"))).flat_map(|it| it.split(' '));
    scopes.iter().all(|scope| granted().any(|it| it == scope))
}

/// None if it only says that there are some, as Entra's do for someone who is in too many.
fn groups(claims: &Claims, name: &str) -> Option<BTreeSet<String>> {
    let is_elsewhere = claims.get("_claim_names").is_some_and(|names| names.get(name).is_some())
        || name == "groups" && claims.get("hasgroups").is_some_and(|it| *it == true || *it == "true");
    let listed = claim(claims, name);
    (listed.is_some() || !is_elsewhere).then(|| texts(listed).map(Into::into).collect())
}

/// By its whole name, which may be a URL; or else by a path with dots.
fn claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    let mut keys = name.split('.');
    let first = keys.next().and_then(|key| claims.get(key));
    claims.get(name).or_else(|| keys.try_fold(first?, |value, key| value.get(key)))
}

/// One string, or those of an array.
fn texts(value: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = value.and_then(Value::as_array).into_iter().flatten();
    value.into_iter().chain(items).filter_map(Value::as_str)
}

impl Oidc {
    /// A token for the origin is good everywhere, one for `/mcp` on every mount, and one for a mount there alone.
    fn is_audience(&self, audience: &str, path: &str) -> bool {
        if !self.audiences.is_empty() {
            return self.audiences.iter().any(|own| own == audience);
        }
        let rest = self.resource.as_ref().and_then(|origin| audience.strip_prefix(origin));
        match rest.map(|rest| rest.strip_suffix('/').unwrap_or(rest)) {
            Some("") => true,
            Some("/mcp") => path == "/mcp" || path.starts_with("/mcp/"),
            rest => rest == Some(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules() -> Oidc {
        Oidc {
            issuer: "https://sso.test".into(),
            jwks_uri: None,
            resource: Some("https://reeve.test".into()),
            audiences: Vec::new(),
            scopes: Vec::new(),
            subject_claim: "sub".into(),
            groups_claim: "groups".into(),
        }
    }

    fn judge(rules: Oidc, more: Value) -> Result<Holder, Fault> {
        let mut claims =
            json!({"iss": "https://sso.test", "aud": "https://reeve.test", "exp": 1001, "sub": "ada"});
        let claims = claims.as_object_mut().unwrap();
        claims.extend(more.as_object().unwrap().clone());
        read(claims, "/mcp", &Arc::new(rules), Timestamp::from_second(1000).unwrap())
    }

    #[test]
    fn each_claim_is_held_to_its_bounds() {
        for good in [
            json!({"exp": 1000.5}),
            json!({"exp": 1e300}),
            json!({"nbf": 1060}),
            json!({"aud": [1, "https://reeve.test"]}),
        ] {
            assert!(judge(rules(), good.clone()).is_ok(), "{good}");
        }
        for (bad, why) in [
            (json!({"iss": "https://sso.test/"}), "issuer"),
            (json!({"iss": ["https://sso.test"]}), "issuer"),
            (json!({"aud": []}), "audience"),
            (json!({"exp": 1000}), "expired"),
            (json!({"exp": "2000"}), "no expiry"),
            (json!({"nbf": 1061}), "not valid yet"),
            (json!({"nbf": "0"}), "not valid yet"),
            (json!({"cnf": {"jkt": "a"}}), "bound"),
            (json!({"sub": ""}), "subject"),
            (json!({"sub": 7}), "subject"),
            (json!({"sub": "*"}), "subject"),
            (json!({"sub": "a\nb"}), "subject"),
            (json!({"sub": "a".repeat(257)}), "subject"),
        ] {
            assert!(judge(rules(), bad.clone()).unwrap_err().to_string().contains(why), "{bad}");
        }
    }

    #[test]
    fn an_audience_reaches_no_further_than_it_names() {
        let reach =
            |audience| ["", "/mcp", "/mcp/a", "/mcp/ab"].map(|path| rules().is_audience(audience, path));
        assert_eq!(reach("https://reeve.test/"), [true; 4]);
        assert_eq!(reach("https://reeve.test/mcp"), [false, true, true, true]);
        assert_eq!(reach("https://reeve.test/mcp/a"), [false, false, true, false]);
        for other in
            ["https://reeve.test.example", "https://reeve.test:444", "https://reeve.test/m", "", "/mcp"]
        {
            assert_eq!(reach(other), [false; 4], "{other}");
        }
        assert!(
            !Oidc { audiences: vec!["reeve".into()], ..rules() }.is_audience("https://reeve.test", "/mcp")
        );
    }

    #[test]
    fn claims_are_found_where_issuers_put_them() {
        let groups = |name: &str, claims| {
            Vec::from_iter(
                judge(Oidc { groups_claim: name.into(), ..rules() }, claims).unwrap().groups.unwrap(),
            )
        };
        assert_eq!(groups("realm_access.roles", json!({"realm_access": {"roles": ["a", "b"]}})), ["a", "b"]);
        assert_eq!(groups("https://x.test/groups", json!({"https://x.test/groups": "a b"})), ["a b"]);
        assert!(groups("groups", json!({"groups": {"a": true}})).is_empty());

        let scoped = |claims: Value| has_scopes(claims.as_object().unwrap(), &["a".into(), "b".into()]);
        assert!(scoped(json!({"scope": "b c a"})) && scoped(json!({"scp": ["a", "b"]})));
        assert!(!scoped(json!({"scope": "a bb"})));

        let by_email = |verified| {
            judge(
                Oidc { subject_claim: "email".into(), ..rules() },
                json!({"email": "a@x.test", "email_verified": verified}),
            )
        };
        assert_eq!(&*by_email(true).unwrap().subject, "a@x.test");
        assert!(by_email(false).is_err());
    }
}
