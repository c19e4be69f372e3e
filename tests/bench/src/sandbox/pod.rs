//! A pod's start, beside kubectl running the same image.

use std::env;
use std::path::Path;

use serde_json::json;

use crate::Options;
use crate::stage::{Stage, built};
use crate::table::Row;

const IMAGE: &str = "localhost/reeve-busybox";

/// `None` unless `scripts/backends` has started a cluster.
pub(super) fn start(options: &Options, stage: &Stage) -> anyhow::Result<Option<Row>> {
    if !env::var("REEVE_BACKENDS").is_ok_and(|up| up.contains("kubernetes")) {
        return Ok(None);
    }
    let run = "run bare --context=admin --namespace=default --restart=Never --image-pull-policy=Never --attach --rm --quiet";
    let spec = json!({"spec": {"automountServiceAccountToken": false}});
    let mut bare = stage.command(Path::new("kubectl"), &run.split(' ').collect::<Vec<_>>());
    bare.args(["--image", IMAGE, "--overrides", &spec.to_string(), "--command", "--", "true"]);
    let run = ["run", "--log=warn", "--backend=kubernetes", "--image", IMAGE, "--", "true"];
    let mut confined = super::in_work(stage, stage.command(&built("reeve")?, &run));

    let work = "`true` in a pod on an emulated node, ms";
    super::compare_starts(options, work, "`kubectl run`", [&mut bare, &mut confined]).map(Some)
}
