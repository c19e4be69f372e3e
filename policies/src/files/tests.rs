use super::FileAccess::{Connect, Read, Write};
use super::Folders;
use crate::Verdict::Allow;
use crate::testing::policy;
use crate::{Policy, Request, decide};

/// The first letter of each access that is allowed.
fn allowed(policy: &Policy, path: &str, folders: Folders<'_>) -> String {
    let allows = |access| decide(policy, &Request::File { path, access, folders }).verdict() == Allow;
    [(Read, 'r'), (Write, 'w'), (Connect, 'c')].iter().filter(|it| allows(it.0)).map(|it| it.1).collect()
}

fn grants() -> Policy {
    policy(
        "filesystem_policy: { include_workdir: true, read_only: [/usr, ~/.gitconfig], read_write: [/tmp],
           deny: ['${workdir}/.env', /run/b.sock], protect: [/tmp/kept, /opt], unix_sockets: [/run] }",
    )
}

#[test]
fn a_grant_covers_what_is_below_it_but_for_what_is_hidden_or_protected() {
    let (policy, folders) = (grants(), Folders { workdir: Some("/home/me/app"), home: Some("/home/me/") });
    for (path, expected) in [
        ("/usr", "r"),
        ("//usr/./bin/", "r"),
        ("/usr2", ""),
        ("/", ""),
        ("/tmp/a", "rw"),
        ("/tmp/kept/a", "r"),
        ("/opt", ""),
        ("/run/a.sock", "c"),
        ("/run/b.sock", ""),
        ("/home/me/.gitconfig", "r"),
        ("/home/me", ""),
        ("/home/me/app/a", "rw"),
        ("~/app", "rw"),
        ("${workdir}", "rw"),
        ("~/app/.env/a", ""),
    ] {
        assert_eq!(allowed(&policy, path, folders), expected, "{path}");
    }
}

#[test]
fn a_folder_that_is_not_given_is_covered_by_its_own_symbol_or_the_root() {
    let (narrow, root) = (grants(), policy("filesystem_policy: { read_only: [/] }"));
    for (path, expected) in [("${workdir}/a", "rw"), ("~/.gitconfig", "r"), ("~", ""), ("/.gitconfig", "")] {
        assert_eq!(allowed(&narrow, path, Folders::default()), expected, "{path}");
        assert_eq!(allowed(&root, path, Folders::default()), "r", "{path}");
    }
}

#[test]
fn a_path_that_its_text_does_not_settle_is_denied() {
    let policy = policy("filesystem_policy: { read_only: [/] }");
    let longest = format!("/{}", "a".repeat(4095));
    for path in ["/a/~", "~/~", "/a..b", &longest] {
        assert_eq!(allowed(&policy, path, Folders::default()), "r", "{path}");
    }
    for path in ["", "a", "~me/a", "/a/../b", "/a\0", "/~", "/a/${workdir}", &format!("{longest}a")] {
        assert_eq!(allowed(&policy, path, Folders::default()), "", "{path}");
    }
}

#[test]
fn a_grant_is_kept_in_its_tidy_spelling() {
    let policy = policy("filesystem_policy: { read_only: [//, ~/, '${workdir}/.', /a//b/] }");
    assert_eq!(Vec::from_iter(policy.files().read_only.0.keys()), ["${workdir}", "/", "/a/b", "~"]);
}
