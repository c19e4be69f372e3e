//! The fields of a policy that are fixed when a sandbox is built.

use reeve_policies::Policy;
use reeve_policies::files::{Files, Paths};

/// Each field, and its value as text. The paths that come with a first network rule do not count: a reload adds none.
pub(crate) fn of(policy: &Policy) -> [(&'static str, String); 9] {
    const WORKDIR: &str = "${workdir}";
    let Files { read_only, read_write, deny, protect, unix_sockets, landlock, run_as_user, run_as_group } =
        policy.files();
    let listed = |paths: &Paths| {
        let own = paths.0.iter().filter(|(path, origin)| origin.id != "baseline" && *path != WORKDIR);
        format!("{:?}", own.map(|(path, _)| path).collect::<Vec<_>>())
    };
    let with_workdir = |paths: &Paths| format!("{} {}", listed(paths), paths.0.contains_key(WORKDIR));
    [
        ("filesystem_policy.include_workdir", read_write.0.contains_key(WORKDIR).to_string()),
        ("filesystem_policy.read_only", with_workdir(read_only)),
        ("filesystem_policy.read_write", listed(read_write)),
        ("filesystem_policy.deny", with_workdir(deny)),
        ("filesystem_policy.protect", with_workdir(protect)),
        ("filesystem_policy.unix_sockets", with_workdir(unix_sockets)),
        ("landlock.compatibility", format!("{landlock:?}")),
        ("process.run_as_user", format!("{run_as_user:?}")),
        ("process.run_as_group", format!("{run_as_group:?}")),
    ]
}

pub(crate) fn changed(running: &Policy, new: &Policy) -> Vec<&'static str> {
    of(running)
        .into_iter()
        .zip(of(new))
        .filter(|(old, new)| old != new)
        .map(|((field, _), _)| field)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_told_apart() {
        let policy = |yaml: &str| Policy::from_yaml(&format!("version: 1\n{yaml}")).unwrap().policy;
        let running = policy("filesystem_policy: { include_workdir: false }");
        let edits = [
            "filesystem_policy: { include_workdir: true }",
            "filesystem_policy: { include_workdir: false, read_only: [/a] }",
            "filesystem_policy: { include_workdir: false, read_write: [/a] }",
            "filesystem_policy: { include_workdir: false, deny: [/a] }",
            "filesystem_policy: { include_workdir: false, protect: [/a] }",
            "filesystem_policy: { include_workdir: false, unix_sockets: [/a] }",
            "filesystem_policy: { include_workdir: false }\nlandlock: { compatibility: hard_requirement }",
            "filesystem_policy: { include_workdir: false }\nprocess: { run_as_user: '77' }",
            "filesystem_policy: { include_workdir: false }\nprocess: { run_as_group: '77' }",
        ];
        for ((field, _), edit) in of(&running).into_iter().zip(edits) {
            assert_eq!(changed(&running, &policy(edit)), [field]);
        }
    }
}
