//! Settings that change what the proxy does with a request that both policies permit.

use std::collections::BTreeSet;

use reeve_policies::files::Folders;
use reeve_policies::network::{Endpoint, Middleware, Settings, Signature};
use reeve_policies::schema::OnError;
use reeve_policies::{Host, Verdict};
use reeve_proof::Example;

use super::example::of_request;
use super::search::{Search, search, unconfirmed};
use super::{Findings, Halt, Pair};
use crate::encode::{Role, Scene, Space};
use crate::logic::{Formula, TRUE};
use crate::request::Request;

/// A way in which the wider policy may be looser, and where it is.
pub(super) struct Loosening<'p> {
    what: What<'p>,
    scene: Scene<'p>,
    pub(super) goal: Formula,
}

#[derive(Clone, PartialEq)]
enum What<'p> {
    Switch(String),
    /// By its id.
    Dropped(&'p str),
}

/// Each that is on, as it is written.
fn switches(endpoint: &Endpoint) -> Vec<String> {
    let Settings {
        allow_encoded_slash,
        request_body_credential_rewrite,
        websocket_credential_rewrite,
        allow_uninspected_credentials,
        plaintext,
        credential_binding,
        signing,
    } = &endpoint.settings;
    let flags = [
        ("allow_encoded_slash", allow_encoded_slash),
        ("request_body_credential_rewrite", request_body_credential_rewrite),
        ("websocket_credential_rewrite", websocket_credential_rewrite),
        ("allow_uninspected_credentials", allow_uninspected_credentials),
        ("plaintext", plaintext),
    ];
    let binding = credential_binding.iter().map(|provider| format!("credential_binding: {provider}"));
    let signing = signing.iter().map(|Signature { scheme, service, region }| {
        format!(
            "credential_signing: {scheme:?} for {service} in {}",
            region.as_deref().unwrap_or("the host's region")
        )
    });
    flags
        .into_iter()
        .filter(|(_, is_on)| **is_on)
        .map(|(name, _)| name.into())
        .chain(binding)
        .chain(signing)
        .collect()
}

/// Whether `ours` does all that `theirs` does, wherever it runs.
fn stands_in_for(ours: &Middleware, theirs: &Middleware) -> bool {
    // The one middleware that can run gives the same result in any order.
    let Middleware { origin: _, name: _, order: _, include: _, exclude: _, middleware, config, on_error } =
        theirs;
    (&ours.middleware, &ours.config) == (middleware, config)
        && (ours.on_error == OnError::FailClosed || *on_error == OnError::FailOpen)
}

impl<'p> Pair<'p> {
    pub(super) fn loosenings(self, space: &Space<'p>) -> Vec<Loosening<'p>> {
        let mut all = Vec::new();
        let in_use: BTreeSet<String> = self.wider.sections().endpoints.iter().flat_map(switches).collect();
        for scene in [Scene::Http, Scene::Raw].into_iter().filter(|_| !in_use.is_empty()) {
            let permitted = space.all(
                [self.wider, self.narrower]
                    .map(|it| space.stance(it, scene, Role::Candidate).grade.permitted),
            );
            for switch in &in_use {
                let [wider, narrower] = [self.wider, self.narrower].map(|policy| {
                    space.is_handled_by(policy, scene, |endpoint| switches(endpoint).contains(switch))
                });
                let goal = space.all([permitted, wider, !narrower]);
                all.push(Loosening { what: What::Switch(switch.clone()), scene, goal });
            }
        }
        for theirs in self.narrower.sections().middlewares {
            let kept = self.wider.sections().middlewares.iter().filter(|ours| stands_in_for(ours, theirs));
            let is_kept = space.any(kept.map(|ours| space.is_selected_by(ours)));
            let opens = space.stance(self.wider, Scene::Connect, Role::Candidate).grade.permitted;
            let goal = space.all([opens, space.is_selected_by(theirs), !is_kept]);
            all.push(Loosening { what: What::Dropped(&theirs.origin.id), scene: Scene::Connect, goal });
        }
        all
    }

    pub(super) fn compare_switches(self, space: &Space<'p>, findings: &mut Findings) -> Result<(), Halt> {
        let mut shown = Vec::new();
        for Loosening { what, scene, goal } in self.loosenings(space) {
            match search(space, scene, goal, TRUE, |request| self.replay_loosening(&what, &request))? {
                Search::Confirmed(example, _) if !shown.contains(&what) => {
                    shown.push(what);
                    findings.add(example)?;
                }
                Search::Unconfirmed(_) => findings.doubt(unconfirmed(space, &[], None)),
                Search::Confirmed(..) | Search::None => {}
            }
        }
        Ok(())
    }

    fn replay_loosening(self, what: &What<'_>, request: &Request) -> Option<Example> {
        let data = request.data()?;
        let is_permitted = data.decide(self.wider, Folders::default()).ok()?.verdict() > Verdict::Deny;
        let endpoint = data.endpoint(self.wider).filter(|_| is_permitted)?;
        let (setting, change, why) = match what {
            What::Switch(_) if request.url.is_none() && !request.raw => return None,
            What::Switch(switch) => {
                let is_looser = switches(endpoint).contains(switch)
                    && !switches(data.endpoint(self.narrower)?).contains(switch);
                is_looser.then(|| (switch.as_str(), "with", format!("`{switch}` is not on there")))?
            }
            What::Dropped(id) => {
                let host = Host::parse(Host::split_port(request.connect.as_ref()?).0).ok()?;
                let theirs = self.narrower.sections().middlewares.iter().find(|it| it.origin.id == *id)?;
                let mut ours = self.wider.sections().middlewares.iter();
                let is_dropped =
                    theirs.selects(&host) && !ours.any(|it| it.selects(&host) && stands_in_for(it, theirs));
                is_dropped.then(|| (*id, "without", format!("{id} runs there")))?
            }
        };
        let mut example = of_request(request, Some(endpoint), Some(&endpoint.origin), &why);
        example.summary += &reeve_policies::text::printable(&format!(", {change} `{setting}`"));
        example.details.insert("setting".into(), setting.into());
        Some(example)
    }
}
