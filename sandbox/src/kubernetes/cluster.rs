//! The API server, as the kubeconfig names it.

use std::env;
use std::error::Error as _;
use std::ffi::OsStr;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use http::{Method, Request};
use kube_client::client::AuthError;
use kube_client::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube_client::{Client, Config, Error};
use reeve_policies::text::printable;
use serde_json::{Value, json};

use super::Options;
use crate::{Guarded, Refusal};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Where a supervisor that is itself in a pod has its credential.
const OWN_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone)]
pub(super) struct Cluster {
    pub(super) client: Client,
    pub(super) config: Config,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Pod,
    NetworkPolicy,
    Event,
}

/// A call that failed. Its words hold no credential.
pub(super) struct Fault {
    /// If the server has answered.
    pub(super) status: Option<u16>,
    words: String,
}

impl Cluster {
    pub(super) async fn connect(options: &Options) -> Result<Self, Refusal> {
        let fix = "set KUBECONFIG, or choose a context with --context";
        let unusable =
            |error| Refusal::new(format!("cannot use the kubeconfig: {}", describe_config(error)), fix);
        let chosen = KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
        let is_in_a_pod = || options.context.is_none() && !kubeconfigs().iter().any(|path| path.exists());
        let mut config = match is_in_a_pod().then(Config::incluster) {
            Some(Ok(config)) => config,
            _ => Config::from_kubeconfig(&chosen).await.map_err(unusable)?,
        };
        if let Some(namespace) = &options.namespace {
            config.default_namespace = namespace.clone();
        }
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if config.default_namespace.is_empty() || !config.default_namespace.chars().all(is_name) {
            let cause = format!("`{}` is not the name of a namespace", printable(&config.default_namespace));
            return Err(Refusal::new(cause, "pass --namespace"));
        }
        if config.accept_invalid_certs {
            tracing::warn!(
                "the kubeconfig has `insecure-skip-tls-verify`: whoever is on the way can pose as the pod"
            );
        }
        // The channel pings, and must outlast a suspended supervisor.
        config.write_timeout = None;
        Cluster::with(config)
            .map_err(|fault| Refusal::new(format!("cannot use the kubeconfig: {}", fault.words), fix))
    }

    /// Call it inside the runtime that is to use it.
    pub(super) fn with(config: Config) -> Result<Self, Fault> {
        Ok(Cluster { client: Client::try_from(config.clone())?, config })
    }

    pub(super) fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// `rest` follows the kind's own path: `/NAME`, `?QUERY` or nothing.
    pub(super) fn path(&self, kind: Kind, rest: &str) -> String {
        let (group, plural) = match kind {
            Kind::Pod => ("api", "pods"),
            Kind::NetworkPolicy => ("apis/networking.k8s.io", "networkpolicies"),
            Kind::Event => ("api", "events"),
        };
        format!("/{group}/v1/namespaces/{}/{plural}{rest}", self.namespace())
    }

    pub(super) async fn create(&self, kind: Kind, object: &Value) -> Result<Value, Fault> {
        // A server that does not know a field must not leave it out in silence.
        self.call(Method::POST, self.path(kind, "?fieldValidation=Strict"), Some(object)).await
    }

    pub(super) async fn get(&self, kind: Kind, rest: &str) -> Result<Value, Fault> {
        self.call(Method::GET, self.path(kind, rest), None).await
    }

    /// At once. That it is gone already is no fault.
    pub(super) async fn delete(&self, kind: Kind, name: &str) -> Result<(), Fault> {
        let options = json!({"gracePeriodSeconds": 0});
        match self.call(Method::DELETE, self.path(kind, &format!("/{name}")), Some(&options)).await {
            Ok(_) | Err(Fault { status: Some(404), .. }) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    async fn call(&self, method: Method, path: String, body: Option<&Value>) -> Result<Value, Fault> {
        let request = Request::builder().method(method).uri(path).header("content-type", "application/json");
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let answer =
            tokio::time::timeout(CALL_TIMEOUT, self.client.request(request.map_err(Error::HttpError)?));
        let words = format!("no answer has come in {} s", CALL_TIMEOUT.as_secs());
        Ok(answer.await.map_err(|_| Fault { status: None, words })??)
    }

    /// For `map_err`. `what` completes "cannot …".
    pub(super) fn cannot(&self, what: impl std::fmt::Display) -> impl FnOnce(Fault) -> Refusal {
        let url = &self.config.cluster_url;
        let server =
            url.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default().to_owned();
        move |Fault { status, words }| {
            let fix = match status {
                None => format!("see that `kubectl get pods` reaches {server}, or choose a --context"),
                Some(401) => "sign in to the cluster again".into(),
                Some(403) if words.contains("cannot ") => {
                    "deploy/kubernetes/rbac.yaml has the rights that it needs".into()
                }
                Some(404) => "choose a --namespace, or make one with deploy/kubernetes/rbac.yaml".into(),
                Some(_) => return Refusal::bare(format!("cannot {what}: {words}")),
            };
            Refusal::new(format!("cannot {what}: {words}"), fix)
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (status, words) = match error {
            Error::Api(status) => (Some(status.code), status.message),
            // These two would show what the program printed.
            Error::Auth(AuthError::AuthExecRun { out, .. }) => {
                (Some(401), format!("the kubeconfig's credential program has ended with {}", out.status))
            }
            Error::Auth(AuthError::AuthExecParse(_) | AuthError::AuthExec(_)) => {
                (Some(401), "the kubeconfig's credential program gave no credential".into())
            }
            Error::Service(inner) if inner.is::<AuthError>() => match inner.downcast() {
                Ok(auth) => return Error::Auth(*auth).into(),
                Err(_) => (None, String::new()),
            },
            // These would show a password in the proxy's URL.
            Error::ProxyProtocolUnsupported { .. } | Error::ProxyProtocolDisabled { .. } => {
                (None, "its proxy is not one for HTTP or SOCKS5".into())
            }
            error => {
                let mut words = error.to_string();
                for cause in std::iter::successors(error.source(), |&it| it.source()).map(ToString::to_string)
                {
                    if !words.contains(&cause) {
                        let _ = write!(words, ": {cause}");
                    }
                }
                (None, words)
            }
        };
        Fault { status, words: printable(&words).into() }
    }
}

/// The cluster's credentials are Reeve's own files too, as are the programs that make them.
pub(crate) fn guard(guarded: &mut Guarded) {
    for path in kubeconfigs() {
        if let Ok(config) = Kubeconfig::read_from(&path) {
            guard_named(config, &env::var_os("PATH").unwrap_or_default(), guarded);
        }
        guarded.secret.push(path);
    }
    guarded.secret.push(OWN_ACCOUNT.into());
}

fn guard_named(config: Kubeconfig, search_path: &OsStr, guarded: &mut Guarded) {
    let absolute = |path: &String| std::path::absolute(path).ok();
    let authorities = config.clusters.into_iter().filter_map(|named| named.cluster?.certificate_authority);
    guarded.fixed.extend(authorities.filter_map(|path| absolute(&path)));
    for user in config.auth_infos.into_iter().filter_map(|named| named.auth_info) {
        guarded.secret.extend(user.client_key.iter().chain(&user.token_file).filter_map(absolute));
        guarded.fixed.extend(user.client_certificate.iter().filter_map(absolute));
        let older = user.auth_provider.and_then(|mut provider| provider.config.remove("cmd-path"));
        guarded.fixed.extend(older.iter().flat_map(|program| places_of(program, search_path)));
        let Some(exec) = user.exec else { continue };
        let mut variables = exec.env.iter().flatten();
        let own_path = variables.rfind(|it| it.get("name").is_some_and(|name| name == "PATH"));
        let search_path = own_path.and_then(|it| it.get("value")).map_or(search_path, OsStr::new);
        guarded.fixed.extend(exec.command.iter().flat_map(|program| places_of(program, search_path)));
        guarded.fixed.extend(exec.args.iter().flatten().filter_map(absolute).filter(|path| path.is_file()));
    }
}

/// Every place at which a program could be found, since one that is there now may not be runnable.
fn places_of(program: &str, search_path: &OsStr) -> Vec<PathBuf> {
    let folders =
        if program.contains('/') { vec![PathBuf::new()] } else { env::split_paths(search_path).collect() };
    folders.iter().filter_map(|folder| std::path::absolute(folder.join(program)).ok()).collect()
}

fn kubeconfigs() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let usual = env::home_dir().map(|home| home.join(".kube/config"));
    env::split_paths(&listed).chain(usual).filter_map(|path| std::path::absolute(path).ok()).collect()
}

fn describe_config(error: KubeconfigError) -> String {
    match error {
        // Its own words would quote the file, tokens and all.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("line {} is not valid", place.line()),
            None => "it is not valid".into(),
        },
        KubeconfigError::LoadContext(name) => format!("it has no context `{}`", printable(&name)),
        error => printable(&error.to_string()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_kubeconfig_names_is_guarded_wherever_it_could_be_found() {
        let yaml = "
clusters: [{ name: c, cluster: { certificate-authority: /work/ca.pem } }]
users: [{ name: u, user: { client-key: /work/key.pem, exec: { command: aws } } }]";
        let mut guarded = Guarded::default();
        guard_named(Kubeconfig::from_yaml(yaml).unwrap(), "/work/.venv/bin:/usr/bin".as_ref(), &mut guarded);
        assert_eq!(guarded.secret, [PathBuf::from("/work/key.pem")]);
        assert_eq!(guarded.fixed, ["/work/ca.pem", "/work/.venv/bin/aws", "/usr/bin/aws"].map(PathBuf::from));
    }
}
