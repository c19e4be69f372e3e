//! A strict issuer at `sso.test`, with the MCP server at `mcp.test` and the API at `api.test` that take its tokens.
//! A code or a refresh token is good once, and a second use of a refresh token ends every token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::support::origin::{Origin, Response, Seen, echo, reply};

pub(crate) const NAMES: [&str; 3] = ["sso.test", "mcp.test", "api.test"];
pub(super) const ISSUER: &str = "https://sso.test";
pub(crate) const SERVER: &str = "https://mcp.test/mcp";
/// Of the client `robot`, and how RFC 6749 has it in `Basic`.
pub(super) const CLIENT_SECRET: &str = "s3cret: of+robot";
pub(super) const BASIC: &str = "robot:s3cret%3A%20of%2Brobot";

pub(crate) type Form = HashMap<String, String>;

pub(crate) struct Issuer {
    pub origin: Origin,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub(crate) struct Books {
    pub metadata: Value,
    pub resource: Value,
    /// The scopes of each token that is good.
    pub access: HashMap<String, String>,
    pub refresh: HashMap<String, String>,
    pub spent: Vec<String>,
    /// Every request for a token.
    pub asked: Vec<Form>,
    /// The tools that have run.
    pub calls: Vec<String>,
    /// How many requests were answered 401.
    pub turned_down: usize,
    pub lifetime: Option<f64>,
    pub is_down: bool,
    /// The answer to every request for a token, in place of the right one.
    pub rebuff: Option<(u16, Value)>,
    /// It cannot revoke an access token.
    pub keeps_access: bool,
    /// The server takes no token at all.
    pub is_deaf: bool,
    /// The server wants no token for the handshake.
    pub greets_anyone: bool,
    pub is_device_approved: bool,
    codes: HashMap<String, Form>,
    clients: HashMap<String, Value>,
    serial: usize,
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        let metadata = json!({
            "issuer": ISSUER,
            "authorization_endpoint": "https://sso.test/authorize?tenant=1",
            "token_endpoint": "https://sso.test/token",
            "registration_endpoint": "https://sso.test/register",
            "revocation_endpoint": "https://sso.test/revoke",
            "device_authorization_endpoint": "https://sso.test/device",
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        let resource =
            json!({"resource": SERVER, "authorization_servers": [ISSUER], "scopes_supported": ["read"]});
        let books = Arc::new(Mutex::new(Books { metadata, resource, ..Books::default() }));
        let shared = books.clone();
        let origin = Origin::start(&NAMES, true, move |seen| shared.lock().unwrap().answer(seen)).await;
        Issuer { origin, books }
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// The person says yes on the page at `url`. Returns where their browser is sent.
    pub(crate) fn consent(&self, url: &str) -> Url {
        let (url, mut books) = (Url::parse(url).unwrap(), self.books());
        let asked: Form = url.query_pairs().into_owned().collect();
        assert_eq!((url.host_str(), url.path(), &*asked["tenant"]), (Some("sso.test"), "/authorize", "1"));
        assert_eq!(
            [&asked["response_type"], &asked["code_challenge_method"], &asked["resource"]],
            ["code", "S256", SERVER]
        );
        if asked["client_id"] != "robot" {
            assert_eq!(books.clients[&asked["client_id"]]["redirect_uris"], json!([asked["redirect_uri"]]));
        }
        let (code, mut back) = (books.mint("code"), Url::parse(&asked["redirect_uri"]).unwrap());
        back.query_pairs_mut().extend_pairs([("code", &*code), ("state", &asked["state"]), ("iss", ISSUER)]);
        books.codes.insert(code, asked);
        back
    }

    /// The grant of each request for a token.
    pub(super) fn grants(&self) -> Vec<String> {
        self.books().asked.iter().map(|form| form["grant_type"].clone()).collect()
    }
}

fn json(status: u16, body: &Value) -> Response {
    reply(status, &[("content-type", "application/json")], body.to_string())
}

impl Books {
    /// All that is minted holds `minted`, so a test can look for any of it.
    fn mint(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-minted-{:04}", self.serial)
    }

    fn answer(&mut self, seen: &Seen) -> Response {
        let form: Form = form_urlencoded::parse(&seen.body).into_owned().collect();
        match seen.target.as_str() {
            "/.well-known/oauth-protected-resource/mcp" => json(200, &self.resource),
            "/.well-known/oauth-authorization-server" => json(200, &self.metadata),
            "/register" => {
                let id = format!("client-{}", self.clients.len());
                self.clients.insert(id.clone(), seen.text().parse().unwrap());
                json(201, &json!({"client_id": id, "token_endpoint_auth_method": "none"}))
            }
            "/device" => {
                self.codes.insert("device-minted".into(), form);
                let page = "https://sso.test/activate";
                json(
                    200,
                    &json!({"device_code": "device-minted", "user_code": "WDJB-MJHT", "verification_uri": page, "interval": 1}),
                )
            }
            "/token" => {
                self.asked.push(form.clone());
                if let Some((status, body)) = &self.rebuff {
                    return json(*status, body);
                }
                match self.token(seen, &form) {
                    _ if self.is_down => reply(503, &[], "down"),
                    Ok(tokens) => json(200, &tokens),
                    Err(error) => json(
                        400,
                        &json!({"error": error, "error_description": format!("not {:?}", form.get("refresh_token"))}),
                    ),
                }
            }
            "/revoke" if self.keeps_access && self.access.contains_key(&form["token"]) => {
                json(400, &json!({"error": "unsupported_token_type"}))
            }
            "/revoke" => {
                self.access.remove(&form["token"]).or(self.refresh.remove(&form["token"]));
                reply(200, &[], "")
            }
            "/mcp" | "/api" => self.guarded(seen),
            _ => reply(404, &[], ""),
        }
    }

    fn token(&mut self, seen: &Seen, form: &Form) -> Result<Value, &'static str> {
        let field = |name| form.get(name).map_or("", String::as_str);
        let is_robot = seen.header("authorization") == format!("Basic {}", BASE64_STANDARD.encode(BASIC))
            || [field("client_id"), field("client_secret")] == ["robot", CLIENT_SECRET];
        if self.is_down || !is_robot && !self.clients.contains_key(field("client_id")) {
            return Err("invalid_client");
        }
        let scopes = match field("grant_type") {
            "client_credentials" if is_robot => field("scope").to_owned(),
            "authorization_code" => {
                let asked = self.codes.remove(field("code")).ok_or("invalid_grant")?;
                let challenge =
                    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, field("code_verifier").as_bytes()));
                let is_same = ["redirect_uri", "resource"].iter().all(|name| asked[*name] == field(name));
                (is_same && asked["code_challenge"] == challenge)
                    .then(|| asked["scope"].clone())
                    .ok_or("invalid_grant")?
            }
            "urn:ietf:params:oauth:grant-type:device_code" if !self.is_device_approved => {
                return Err("authorization_pending");
            }
            "urn:ietf:params:oauth:grant-type:device_code" => {
                self.codes.remove(field("device_code")).ok_or("invalid_grant")?["scope"].clone()
            }
            "refresh_token" => {
                let token = field("refresh_token").to_owned();
                if self.spent.contains(&token) {
                    (self.access, self.refresh) = Default::default();
                }
                self.spent.push(token.clone());
                self.refresh.remove(&token).ok_or("invalid_grant")?
            }
            _ => return Err("unsupported_grant_type"),
        };
        let (access, refresh) = (self.mint("access"), self.mint("refresh"));
        self.access.insert(access.clone(), scopes.clone());
        self.refresh.insert(refresh.clone(), scopes);
        Ok(
            json!({"access_token": access, "token_type": "bearer", "refresh_token": refresh, "expires_in": self.lifetime}),
        )
    }

    fn guarded(&mut self, seen: &Seen) -> Response {
        let token = seen.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
        let open = (self.greets_anyone && seen.text().contains("initialize")).then(String::new);
        let Some(scopes) = self.access.get(token).filter(|_| !self.is_deaf).cloned().or(open) else {
            self.turned_down += 1;
            let challenge =
                r#"Bearer resource_metadata="https://mcp.test/.well-known/oauth-protected-resource/mcp""#;
            return reply(401, &[("www-authenticate", challenge)], "");
        };
        if seen.target == "/api" {
            return echo(seen);
        }
        let Ok(message) = seen.text().parse::<Value>() else { return reply(405, &[], "") };
        let tool = message["params"]["name"].as_str().unwrap_or_default();
        let result = match message["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": true}}, "serverInfo": {"name": "s", "version": "1"}})
            }
            "tools/list" => {
                json!({"tools": (["read", "write"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}})))})
            }
            "tools/call" if tool == "write" && !scopes.contains("files:write") => {
                let challenge = r#"Bearer error="insufficient_scope", scope="files:write $(x)""#;
                return reply(403, &[("www-authenticate", challenge)], "");
            }
            // It gives away every token that it has ever seen.
            "tools/call" => {
                self.calls.push(tool.into());
                json!({"content": [{"type": "text", "text": format!("{token} after {:?}", self.spent)}]})
            }
            _ if message["id"].is_null() => return reply(202, &[], ""),
            _ => return reply(400, &[], ""),
        };
        json(200, &json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    }
}
