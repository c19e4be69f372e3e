//! The workload's variables, and the certificates that it trusts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use reeve_init::plan::GATEWAY_PORT;

use crate::Spec;

/// All that is inherited, along with `LC_*`.
const INHERITED: [&str; 8] = ["COLORTERM", "LANG", "LANGUAGE", "NO_COLOR", "PATH", "SHELL", "TERM", "TZ"];
/// An image has its own.
const HOSTS_ONLY: [&str; 2] = ["PATH", "SHELL"];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Each names a file that takes the place of the system's roots.
const BUNDLE_VARIABLES: [&str; 8] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Where things are, as the workload sees them.
pub(crate) struct Places {
    pub(crate) home: PathBuf,
    pub(crate) tmp: Option<PathBuf>,
    /// Reeve's certificate alone.
    pub(crate) authority: PathBuf,
    /// The system's roots, and Reeve's certificate.
    pub(crate) bundle: PathBuf,
}

pub(crate) fn variables(spec: &Spec, user: &str, places: &Places) -> Vec<(String, String)> {
    let inherited = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| INHERITED.contains(&name.as_str()) || name.starts_with("LC_"))
        .filter(|(name, _)| spec.image.is_none() || !HOSTS_ONLY.contains(&name.as_str()));
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let own = [
        ("HOME", text(&places.home)),
        ("LOGNAME", user.into()),
        ("NODE_EXTRA_CA_CERTS", text(&places.authority)),
        ("PWD", text(&spec.workdir)),
        ("REEVE_MCP_URL", format!("http://127.0.0.1:{GATEWAY_PORT}/mcp")),
        ("USER", user.into()),
    ];
    let own = own
        .into_iter()
        .chain(places.tmp.as_deref().map(|tmp| ("TMPDIR", text(tmp))))
        .chain(BUNDLE_VARIABLES.map(|name| (name, text(&places.bundle))));
    let mut all =
        BTreeMap::from_iter(spec.image.is_none().then(|| ("PATH".to_owned(), DEFAULT_PATH.to_owned())));
    all.extend(
        inherited.chain(own.map(|(name, value)| (name.into(), value))).chain(spec.env.iter().cloned()),
    );
    all.into_iter().collect()
}

/// The real path of the system's roots, if it has any.
pub(crate) fn system_roots() -> Option<PathBuf> {
    SYSTEM_BUNDLES.iter().find_map(|path| fs::canonicalize(path).ok())
}

/// The roots in that file, and then Reeve's certificate.
pub(crate) fn bundle(roots: Option<&Path>, spec: &Spec) -> String {
    let roots = roots.and_then(|path| fs::read(path).ok()).unwrap_or_default();
    format!("{}\n{}", String::from_utf8_lossy(&roots), spec.authority)
}
