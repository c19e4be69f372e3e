//! The `providers` section: which secrets there are, and where an agent's requests may be given them.

use std::env;
use std::sync::Arc;

use http::HeaderName;
use reeve_policies::network::Scope;
use reeve_policies::schema::{Profile, ProfileCredential};
use reeve_policies::yaml::{ScalarOr, Spanned};
use reeve_policies::{Diagnostic, Source};
use reeve_proxy::credentials::{
    self, Credential, Credentials, Key, PathPlace, Places, Provider, Supply, is_key,
};

use super::Loader;
use super::schema::{self, File, Foreign, Origin, Text};
use super::secrets::{DEFAULT_REFRESH, check_known};
use super::servers::span;

const MAX_PREFIX_CHARS: usize = 64;

impl Loader<'_> {
    /// Read before any policy, since a profile's rules are composed into it.
    pub(super) fn read_profiles(&mut self, file: &File) -> Result<(), Diagnostic> {
        for (name, provider) in file.providers.iter() {
            let Some(written) = &provider.profile else { continue };
            let path = self.path(written)?;
            self.inputs.watch(&path);
            let source = Source::read(&path).map_err(|error| error.label(written, "named here"))?;
            self.profiles.push((name.value.clone(), Arc::new(Profile::parse(&source)?)));
        }
        Ok(())
    }

    /// The same secrets twice: for what the operator wrote, and for what agents send.
    pub(super) fn providers(&mut self, file: &File) -> Result<(Credentials, Vec<Arc<Provider>>), Diagnostic> {
        let (mut credentials, mut providers) = (Vec::new(), Vec::new());
        for (name, written) in file.providers.iter() {
            written.servers.iter().try_for_each(|server| check_known("server", server, &file.servers))?;
            let provider = self.provider(name, written)?;
            credentials.extend(provider.keys.iter().map(|key| Credential {
                provider: name.value.clone(),
                key: key.names[0].clone(),
                secret: key.secret.clone(),
                servers: written.servers.iter().map(|server| server.value.clone()).collect(),
            }));
            providers.push(Arc::new(provider));
        }
        Ok((Credentials(credentials), providers))
    }

    fn provider(&mut self, name: &Text, written: &schema::Provider) -> Result<Provider, Diagnostic> {
        let profile = self.profiles.iter().find(|(of, _)| *of == name.value).map(|(_, it)| it.clone());
        let endpoints = scopes(written, profile.as_deref())?;
        let mut keys = Vec::new();
        for (key, origin) in written.credentials.iter() {
            if let Some(reveal) = origin.reveal.as_ref().filter(|_| written.servers.is_empty()) {
                let error = Diagnostic::error("`reveal` is only for the `env` of a sandboxed server");
                return Err(error.at(reveal).help("name the server in this provider's `servers`"));
            }
            // A server restarts when its secret changes, so that is not looked for unasked.
            keys.push(self.key(name, key, origin, written.servers.is_empty())?);
        }
        for declared in profile.iter().flat_map(|profile| &profile.credentials) {
            let is_it = |key: &Key| {
                declared.env_vars.iter().chain([&declared.name]).any(|name| name.value == key.names[0])
            };
            if !keys.iter().any(is_it) {
                let is_sought =
                    profile.iter().any(|profile| profile.discovery.credentials.contains(&declared.name));
                keys.extend(self.discover(name, declared, is_sought)?);
            }
            let given: Vec<String> = keys.iter().map(|key| key.names[0].clone()).collect();
            for key in keys.iter_mut().filter(|key| is_it(key)) {
                let others = declared.env_vars.iter().filter(|name| !given.contains(name));
                key.names.extend(others.map(|name| name.value.clone()));
                add_declared_place(&mut key.places, declared)?;
            }
        }
        let allows_foreign = written.foreign_credentials == Some(Foreign::Allow);
        Ok(Provider { name: name.value.clone(), keys, endpoints, allows_foreign })
    }

    fn key(
        &mut self,
        provider: &str,
        name: &Text,
        origin: &Spanned<Origin>,
        refreshes: bool,
    ) -> Result<Key, Diagnostic> {
        if !is_key(name) {
            return Err(
                Diagnostic::error("a credential's name may hold only letters, digits and `_`").at(name)
            );
        }
        let prefix = origin.prefix.as_ref().map(prefix).transpose()?;
        let places = origin.r#in.as_ref().map(|written| places(written)).transpose()?.unwrap_or_default();
        let label = Key::placeholder(name, prefix.as_deref());
        let secret = if let Some(oauth) = &origin.oauth {
            check_alone(origin)?;
            Supply::Renewed(self.credential_account(provider, name, label, oauth)?)
        } else {
            let source = self.source(origin, origin)?;
            let every = origin.refresh.as_ref().map(|every| every.0).or(refreshes.then_some(DEFAULT_REFRESH));
            self.secrets.refresh(&source, every);
            Supply::Fixed(self.fetch(source, &format!("`{}`", name.value), label, origin)?)
        };
        Ok(Key { names: vec![name.value.clone()], secret, prefix, places })
    }

    /// A credential that the config leaves out is taken from Reeve's environment, if the profile says to.
    fn discover(
        &mut self,
        provider: &Text,
        declared: &ProfileCredential,
        is_sought: bool,
    ) -> Result<Option<Key>, Diagnostic> {
        let is_set = |name: &&Text| is_key(name) && env::var_os(&name.value).is_some_and(|it| !it.is_empty());
        let Some(name) = declared.env_vars.iter().filter(|_| is_sought).find(is_set) else {
            if declared.required {
                let name = &declared.env_vars.first().unwrap_or(&declared.name).value;
                let message =
                    format!("the profile of `{}` requires `{name}`, which it lacks", provider.value);
                let help = format!("add `{name}: {{ env: {name} }}` to its `credentials`");
                self.warnings.push(Diagnostic::warning(message).at(provider).help(help));
            }
            return Ok(None);
        };
        if let Some(minting) = declared.refresh.as_ref().or(declared.token_grant.as_ref()) {
            let warning = Diagnostic::warning(format!("Reeve does not renew `{}`", name.value)).at(minting);
            self.warnings
                .push(warning.help("give it an `oauth` or a `command` in the provider's `credentials`"));
        }
        let (source, label) = (credentials::Source::Env(name.value.clone()), Key::placeholder(name, None));
        let secret = Supply::Fixed(self.fetch(source, &format!("`{}`", name.value), label, name)?);
        Ok(Some(Key { names: vec![name.value.clone()], secret, prefix: None, places: Places::default() }))
    }
}

/// The provider's own `endpoints`, or else its profile's.
pub(super) fn scopes(
    written: &schema::Provider,
    profile: Option<&Profile>,
) -> Result<Vec<Scope>, Diagnostic> {
    fn scope<T>(
        place: &Spanned<T>,
        host: Option<&Text>,
        (port, ports): (&Option<Spanned<u16>>, &[Spanned<u16>]),
        path: Option<&Text>,
    ) -> Result<Scope, Diagnostic> {
        let ports = if ports.is_empty() { port.as_slice() } else { ports };
        let scope = host.ok_or_else(|| "it needs a `host`".into()).and_then(|host| {
            Scope::new(host, ports.iter().map(|port| port.value).collect(), path.map(|path| path.as_str()))
        });
        scope.map_err(|why| {
            Diagnostic::error(format!("no secret can be bound to this endpoint: {why}")).at(place)
        })
    }
    match (&written.endpoints, profile) {
        (Some(own), _) if own.is_empty() => Err(Diagnostic::error("`endpoints` is empty")
            .at(own)
            .help("write `[{ host: api.example.com, port: 443 }]`, or remove the key")),
        (Some(own), _) => {
            own.iter().map(|it| scope(it, Some(&it.host), (&it.port, &it.ports), it.path.as_ref())).collect()
        }
        (None, Some(profile)) if !profile.credentials.is_empty() => (profile.endpoints.iter())
            .map(|it| scope(it, it.host.as_ref(), (&it.port, &it.ports), it.path.as_ref()))
            .collect(),
        (None, _) => Ok(Vec::new()),
    }
}

fn check_alone(origin: &Origin) -> Result<(), Diagnostic> {
    let Origin { env, file, json, command, refresh, reveal, .. } = origin;
    let other = span(env).or(span(file)).or(span(json)).or(span(command)).or(span(refresh)).or(span(reveal));
    let message = "a credential with `oauth` has no `env`, `file`, `json`, `command`, `refresh` or `reveal`";
    other.map_or(Ok(()), |place| Err(Diagnostic::error(message).at(place)))
}

fn prefix(written: &Text) -> Result<String, Diagnostic> {
    let is_plain = written.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && (1..=MAX_PREFIX_CHARS).contains(&written.len()) {
        return Ok(written.value.clone());
    }
    Err(Diagnostic::error("this cannot start a placeholder")
        .at(written)
        .help(format!("use up to {MAX_PREFIX_CHARS} letters, digits, `-`, `_` and `.`, as in `xoxb-`")))
}

fn places(written: &schema::Places) -> Result<Places, Diagnostic> {
    let paths = match &written.path {
        Some(ScalarOr::Scalar(path)) => std::slice::from_ref(path),
        Some(ScalarOr::Other(paths)) => paths,
        None => &[],
    };
    Ok(Places {
        headers: written.headers.iter().map(header).collect::<Result<_, _>>()?,
        query: written.query.iter().map(|key| key.value.clone()).collect(),
        paths: paths.iter().map(path_place).collect::<Result<_, _>>()?,
    })
}

fn add_declared_place(places: &mut Places, declared: &ProfileCredential) -> Result<(), Diagnostic> {
    let given =
        |text: &Option<String>| text.clone().filter(|it| !it.is_empty()).map(|it| declared.name.with(it));
    places.headers.extend(given(&declared.header_name).as_ref().map(header).transpose()?);
    places.query.extend(given(&declared.query_param).map(|key| key.value));
    let template = given(&declared.path_template).map(|it| it.with(it.replace("{credential}", "{}")));
    places.paths.extend(template.as_ref().map(path_place).transpose()?);
    Ok(())
}

fn header(name: &Text) -> Result<HeaderName, Diagnostic> {
    HeaderName::try_from(name.as_str())
        .map_err(|_| Diagnostic::error("this cannot be the name of a header").at(name))
}

fn path_place(template: &Text) -> Result<PathPlace, Diagnostic> {
    PathPlace::new(template).map_err(|why| {
        Diagnostic::error(format!("this is no place in a path: {why}"))
            .at(template)
            .help("write `/bot{}/**`, for example")
    })
}
