//! In a virtual machine, the kernel often queues a new thread or process behind its parent while other cores sleep.

use std::io;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

/// Moves a task that the caller has just made off the caller's core, if there is another. It may then run wherever
/// the caller may. Until this returns it must start nothing, which would inherit the wrong cores.
///
/// `hold_to` sets the task's cores, and returns those that the kernel has granted.
pub fn move_away(hold_to: impl Fn(&CpuSet) -> io::Result<CpuSet>) {
    let Ok(own) = sched_getaffinity(None) else { return };
    let (mut others, mut any) = (own, own);
    others.unset(sched_getcpu());
    (0..CpuSet::MAX_CPU).for_each(|core| any.set(core));
    // The kernel remembers what was asked for, so asking for `own` would keep the task off cores that are added later.
    if others.count() > 0 && hold_to(&others).is_ok() && hold_to(&any).ok() != Some(own) {
        // It fails only if the task has ended, or if those cores have just been taken from the caller too.
        let _ = hold_to(&own);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn asked_for(granted: impl Fn(&CpuSet) -> CpuSet) -> Vec<u32> {
        let asked = RefCell::new(Vec::new());
        let hold_to = |cores: &CpuSet| {
            asked.borrow_mut().push(cores.count());
            Ok(granted(cores))
        };
        move_away(hold_to);
        asked.into_inner()
    }

    #[test]
    fn a_task_is_left_held_to_cores_only_where_its_parent_is() {
        let own = sched_getaffinity(None).unwrap();
        let (count, any) = (own.count(), CpuSet::MAX_CPU as u32);
        let unless_alone = |counts: &[u32]| if count > 1 { counts.to_vec() } else { Vec::new() };
        assert_eq!(asked_for(|_| own), unless_alone(&[count - 1, any]));
        assert_eq!(asked_for(|cores| *cores), unless_alone(&[count - 1, any, count]));
    }
}
