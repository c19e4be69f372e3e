//! The flags of `--backend kubernetes`.

use std::time::Duration;

use reeve_sandbox::kubernetes::Options;

use super::flags;
use crate::config::Interval;

const INIT_IMAGE: &str = concat!("localhost/reeve-init:", env!("CARGO_PKG_VERSION"));
const START_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub(super) struct PodFlags {
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Where the pod is made [default: the context's]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,

    /// The image of Reeve's init [default: $REEVE_INIT_IMAGE, else localhost/reeve-init:VERSION]
    #[arg(long, value_name = "IMAGE")]
    init_image: Option<String>,

    /// A secret of the namespace's to pull the images with
    #[arg(long = "pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,

    /// The pod's runtime class, such as kata
    #[arg(long, value_name = "NAME")]
    runtime_class: Option<String>,

    /// Run only on a node with this label
    #[arg(long, value_name = "LABEL=VALUE", value_parser = pair)]
    node_selector: Vec<(String, String)>,

    /// Have the node set this aside for it, such as cpu=500m or memory=1Gi
    #[arg(long = "request", value_name = "RESOURCE=QUANTITY", value_parser = pair)]
    requests: Vec<(String, String)>,

    /// The most that it may use, such as cpu=2, ephemeral-storage=10Gi or nvidia.com/gpu=1
    #[arg(long = "limit", value_name = "RESOURCE=QUANTITY", value_parser = limit)]
    limits: Vec<(String, String)>,

    /// How long each of the pod's two containers may take to be scheduled, pulled and started [default: 5min]
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    start_timeout: Option<Interval>,
}

impl PodFlags {
    /// One that was given, for another backend to refuse.
    pub(super) fn given(&self) -> Option<&'static str> {
        let PodFlags {
            context,
            namespace,
            init_image,
            pull_secrets,
            runtime_class,
            node_selector,
            requests,
            limits,
            start_timeout,
        } = self;
        let all = [
            ("--context", context.is_some()),
            ("--namespace", namespace.is_some()),
            ("--init-image", init_image.is_some()),
            ("--pull-secret", !pull_secrets.is_empty()),
            ("--runtime-class", runtime_class.is_some()),
            ("--node-selector", !node_selector.is_empty()),
            ("--request", !requests.is_empty()),
            ("--limit", !limits.is_empty()),
            ("--start-timeout", start_timeout.is_some()),
        ];
        all.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    pub(super) fn options(&self) -> Options {
        let named = std::env::var("REEVE_INIT_IMAGE").ok().filter(|image| !image.is_empty());
        Options {
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            init_image: self.init_image.clone().or(named).unwrap_or(INIT_IMAGE.into()),
            pull_secrets: self.pull_secrets.clone(),
            runtime_class: self.runtime_class.clone(),
            node_selector: self.node_selector.iter().cloned().collect(),
            requests: self.requests.iter().cloned().collect(),
            limits: self.limits.iter().cloned().collect(),
            start_timeout: self.start_timeout.map_or(START_TIMEOUT, |time| time.0),
        }
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, `=` and a value")
}

fn limit(text: &str) -> Result<(String, String), &'static str> {
    pair(text).and_then(|pair| if pair.0 == "memory" { Err("that is --memory") } else { Ok(pair) })
}
