//! The one thread that is under Landlock and the filter. Every process of the workload descends from it.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread;

use reeve_init::message::Launch;
use reeve_init::plan::{Around, Plan};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::oneshot;

use super::lookup;
use crate::fence::{access, filter, given};
use crate::sys::{self, Group, Listener, Prelude};

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Launcher {
    jobs: mpsc::Sender<Job>,
    prelude: Prelude,
    env: Vec<(String, String)>,
}

/// A launcher whose thread is confining itself, which takes the kernel a millisecond.
pub(super) struct Starting(Launcher, mpsc::Receiver<io::Result<Listener>>);

impl Starting {
    pub(super) fn confined(self) -> io::Result<(Launcher, Listener)> {
        Ok((self.0, self.1.recv().map_err(io::Error::other)??))
    }
}

impl Launcher {
    pub(super) fn start(plan: &Plan, cgroups: Arc<[File]>) -> io::Result<Starting> {
        // The init holds a descriptor for each connection. The workload gets the limit that its user has.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let mut limits =
            vec![(Resource::Nofile, Rlimit { current: plan.limits.open_files.or(files.current), ..files })];
        if let limit @ Some(_) = plan.limits.processes {
            limits.push((Resource::Nproc, Rlimit { current: limit, maximum: limit }));
        }
        // The first process of a namespace takes no signal from within it. Any other init needs this instead.
        // In a pod it shields the process that carries the channel, where the kernel can.
        let is_scoped = match plan.around {
            Around::Pod => sys::landlock_abi() >= access::SCOPES,
            ref around => matches!(around, Around::Host),
        };
        let domain = is_scoped.then(access::signal_scope).transpose()?.map(Arc::new);
        let prelude = Prelude { group: Group::Detached, cgroups, limits, domain };

        let ((jobs, queue), (confined, outcome)) = (mpsc::channel::<Job>(), mpsc::channel());
        let images = plan.around.is_image().then(given::variables).into_iter().flatten();
        let (env, plan) = (images.chain(plan.env.clone()).collect(), plan.clone());
        thread::Builder::new().spawn(move || {
            let listener = access::restrict(&plan).and_then(|()| filter::install(&plan.around));
            if confined.send(listener).is_ok() {
                queue.into_iter().for_each(|job| job());
            }
        })?;
        Ok(Starting(Launcher { jobs, prelude, env }, outcome))
    }

    /// Makes a command with the sandbox's environment and limits, and has `spawn` start it on the confined thread.
    pub(super) async fn launch<T: Send + 'static>(
        &self,
        Launch { command: words, env, folder, .. }: Launch,
        group: Group,
        spawn: impl FnOnce(Command) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (prelude, env) = (Prelude { group, ..self.prelude.clone() }, [self.env.clone(), env].concat());
        let job = move || {
            let (name, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
            let found = env.iter().rfind(|it| it.0 == "PATH").and_then(|(_, path)| lookup::find(name, path));
            let mut command = Command::new(found.map_or_else(|| name.clone(), Into::into));
            command.arg0(name).args(arguments).env_clear().envs(env);
            if let Some(folder) = folder {
                command.current_dir(folder);
            }
            prelude.attach(&mut command);
            spawn(command)
        };
        let (done, outcome) = oneshot::channel();
        drop(self.jobs.send(Box::new(|| drop(done.send(job())))));
        outcome.await.map_err(io::Error::other)?
    }
}
