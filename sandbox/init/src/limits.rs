//! What the init and every backend know of the limits on memory and processes.

/// The init's own, which count toward a limit on processes that is not a control group of the workload's alone.
pub const INIT_THREADS: u64 = 5;
/// For the operator. It is also a guest's last line on its console.
pub const OUT_OF_MEMORY: &str = "a process was killed for passing --memory";

/// By a control group's `memory.events`, or in version 1 its `memory.oom_control`.
pub fn has_run_out_of_memory(counters: &str) -> bool {
    counters.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kill_counts_as_running_out() {
        assert!(has_run_out_of_memory("low 0\nhigh 0\nmax 9\noom 1\noom_kill 1\noom_group_kill 0\n"));
        assert!(has_run_out_of_memory("oom_kill_disable 0\nunder_oom 0\noom_kill 10\n"));
        assert!(!has_run_out_of_memory("max 9\noom 1\noom_kill 0\n"));
        assert!(!has_run_out_of_memory("oom_kill_disable 1\nunder_oom 0\noom_kill 0\n"));
    }
}
