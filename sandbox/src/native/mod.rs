//! The backend that needs nothing but the kernel: namespaces where the host allows them, and otherwise a fence of
//! Landlock and seccomp alone.

mod alone;
mod cgroups;
mod cores;
mod files;
mod init;
mod probe;
mod shield;

use std::time::Duration;

pub use files::{make_room_for_files, raise_open_files};
pub(crate) use init::Init;
pub use init::{load_ahead, start_ahead};
pub use probe::{Feature, probe};
use reeve_init::limits::OUT_OF_MEMORY;
use reeve_init::message::Started;
pub use shield::Shield;
use tokio::time::timeout;

use self::cgroups::Cgroups;
use crate::backend::Fence;
use crate::user::Account;
use crate::{Layout, Protection, Refusal, Spec, calls, view};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Only a process that is stuck in the kernel outlasts `SIGKILL` for this long.
pub(crate) const END_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const ALLOW_NAMESPACES: &str = "allow user namespaces: `reeve doctor` says how";

pub(crate) async fn build(spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
    let account = Account::for_policy(spec.policy.files());
    let cgroups = Cgroups::make(spec.limits)?;
    let mut plan = view::plan(spec, layout, &account, cgroups.limits(true)?, view::Station::Beside)?;
    let mut scratch = None;
    let mut protections = vec![
        Protection::applied("namespaces", "its own processes, mounts and network, with no network device"),
        account.protection(true),
    ];
    let (mut init, mut started) = Init::start(&plan).await?;
    if let Started::NoNamespaces(why) = started {
        init.end().await;
        let without = |refusal: Refusal| Refusal {
            cause: format!("this host refuses namespaces ({why}), and without them {}", refusal.cause),
            ..refusal
        };
        let alone =
            alone::plan(spec, layout, &account, cgroups.limits(false).map_err(without)?).map_err(without)?;
        (plan, protections, scratch) = (alone.plan, alone.protections, Some(alone.scratch));
        let detail = format!("{why}; seccomp and Landlock fence it in, but it can list the host's processes");
        protections.push(Protection::missing("namespaces", detail));
        (init, started) = Init::start(&plan).await?;
        if let Started::Failed(cause) = started {
            init.end().await;
            return Err(without(Refusal::new(cause, ALLOW_NAMESPACES)));
        }
    }
    let landlock_abi = match started {
        Started::Ready(found) => found.landlock_abi,
        Started::Failed(cause) | Started::NoNamespaces(cause) => {
            init.end().await;
            return Err(Refusal::new(cause, "`reeve doctor` tries each feature of the kernel"));
        }
    };
    protections.extend(Protection::of_the_init(landlock_abi, spec.limits));
    let Init { mut process, stream } = init;
    let exchange = timeout(START_TIMEOUT, calls::receive_unix(&stream)).await.map_err(Into::into).flatten();
    let exchange = exchange.map_err(Refusal::cannot("start the sandbox's init"))?;
    let ((from_init, to_init), keeper) = (stream.into_split(), process.stderr.take());
    let removal = Box::pin(async move {
        let _ = timeout(END_TIMEOUT, process.wait()).await;
        drop(scratch);
        cgroups.ran_out_of_memory().then(|| OUT_OF_MEMORY.into())
    });
    Ok(Fence {
        from_init: Box::new(from_init),
        to_init: Box::new(to_init),
        exchange: Some(exchange),
        protections,
        original: None,
        keeper,
        removal,
    })
}
