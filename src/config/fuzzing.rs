//! What the config's target in `fuzz/` needs. No release is built with it.

use std::path::Path;

use reeve_policies::Diagnostic;
use reeve_proxy::credentials::Credentials;

use super::{Inputs, Loader, Location, Role, Secrets, location, network, oidc, providers, routes, servers};

/// The parser, and those checks of a load that open no file, run no command and read no variable.
pub fn check_config(bytes: &[u8]) -> Result<(), Diagnostic> {
    let location = Location::named(Path::new("/reeve.yaml"))?;
    let file = location::parse(&location.path, bytes)?;
    let (mut inputs, secrets, credentials) = (Inputs::default(), Secrets::default(), Credentials::default());
    let loader =
        Loader::new(&location, Role::Http { listen: None, bound: None }, None, &secrets, &mut inputs);
    loader.listen(&file)?;
    loader.operating(&file, &credentials)?;
    network::hosts(&file.hosts)?;
    oidc::oidc(&file)?;
    routes::routes(&file.routes, &credentials)?;
    file.allowed_hosts.iter().try_for_each(|host| network::host_name(host).map(drop))?;
    file.allowed_origins.iter().try_for_each(|origin| network::origin(origin).map(drop))?;
    file.providers.iter().try_for_each(|(_, provider)| providers::scopes(provider, None).map(drop))?;
    let mut urls = file.servers.iter().filter_map(|(_, server)| server.url.as_ref());
    urls.try_for_each(|url| servers::check_url(url).map_err(|error| error.at(url)))
}
