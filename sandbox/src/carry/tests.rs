//! The sandbox is played by the test, so that it can say what no honest init would.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_init::carry::{self, Body, Item, MAX_PIECE};
use reeve_init::message::send_blocking;
use reeve_init::plan::{Entry, View};
use tempfile::TempDir;

use super::{Cargo, Original, Tally};
use crate::{Guarded, Layout, Limits, Secrets, Spec};

const SECRET: &str = "s3cret-of-the-config";
const POLICY: &str = "version: 1
filesystem_policy:
  include_workdir: true
  deny: ['${workdir}/private', '${workdir}/absent']
  protect: ['${workdir}/ci', '${workdir}/.git/config', '${workdir}/.git/hooks', '${workdir}/.mcp.json',
    '${workdir}/.claude/settings.json', '${workdir}/.vscode']";

struct Scene {
    _folder: TempDir,
    work: PathBuf,
    outside: PathBuf,
}

#[derive(Default)]
struct Changes(Vec<u8>);

impl Scene {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [work, outside] =
            ["work", "outside"].map(|name| folder.path().canonicalize().unwrap().join(name));
        let scene = Scene { _folder: folder, work, outside };
        for name in [
            "a",
            "b",
            "src/c",
            "private/key",
            "ci/job",
            "token",
            "policy.yaml",
            ".git/config",
            "../outside/x",
        ] {
            scene.write(name, &format!("{name} as it was"));
        }
        symlink(&scene.outside, scene.work.join("door")).unwrap();
        scene
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.work.join(name).parent().unwrap()).unwrap();
        fs::write(self.work.join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.work.join(name)).ok()
    }

    fn mode(&self, name: &str) -> u32 {
        self.work.join(name).metadata().unwrap().permissions().mode() & 0o7777
    }

    fn set_aside(&self, name: &str) -> Option<String> {
        let mut all =
            fs::read_dir(&self.work).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        self.read(&format!("{}/{name}", all.find(|name| name.starts_with("reeve-set-aside-"))?))
    }

    /// Returns all that went down the wire, too.
    fn send(&self) -> (Original, String, Vec<String>) {
        self.send_under(POLICY)
    }

    fn send_under(&self, policy: &str) -> (Original, String, Vec<String>) {
        let spec = Spec {
            policy: Arc::new(reeve_policies::Policy::from_yaml(policy).unwrap().policy),
            image: Some("any".into()),
            workdir: self.work.clone(),
            shares_workdir: true,
            home: None,
            kept_home: None,
            scratch: self.outside.clone(),
            guarded: Guarded {
                secret: vec![self.work.join("token")],
                fixed: vec![self.work.join("policy.yaml")],
            },
            secrets: Secrets(Arc::new(|text| text.contains(SECRET))),
            env: Vec::new(),
            authority: String::new(),
            limits: Limits::default(),
        };
        let entries = vec![(self.work.clone(), Entry::Bind { source: self.work.clone(), writable: true })];
        let cargo = Cargo::new(View { entries, ..View::default() }, &spec, &Layout::of(&spec).unwrap());
        let mut wire = Vec::new();
        let (original, remarks) = cargo.write(&mut wire).unwrap();
        (original, String::from_utf8_lossy(&wire).into(), remarks)
    }

    /// Each path below the scene, with what it holds.
    fn all(&self) -> Vec<(PathBuf, Option<String>)> {
        fn walk(path: &Path, all: &mut Vec<(PathBuf, Option<String>)>) {
            all.push((path.into(), fs::read_to_string(path).ok()));
            if !path.is_symlink() {
                fs::read_dir(path).into_iter().flatten().for_each(|entry| walk(&entry.unwrap().path(), all));
            }
        }
        let mut all = Vec::new();
        walk(self.work.parent().unwrap(), &mut all);
        all.sort();
        all
    }
}

impl Changes {
    fn item(mut self, item: Item) -> Self {
        send_blocking(&mut self.0, &item).unwrap();
        self
    }

    fn file_with_mode(self, path: &str, text: &str, mode: u32) -> Self {
        let mut this = self.item(Item::File { path: path.into(), mode, modified: std::time::Duration::MAX });
        carry::send_bytes(&mut this.0, text.as_bytes()).unwrap();
        carry::end_body(&mut this.0, Body::Whole).unwrap();
        this
    }

    fn file(self, path: &str, text: &str) -> Self {
        self.file_with_mode(path, text, 0o644)
    }

    fn folder(self, path: &str) -> Self {
        self.item(Item::Folder { path: path.into(), mode: 0o755 })
    }

    fn link(self, path: &str, target: impl AsRef<Path>) -> Self {
        self.item(Item::Link { path: path.into(), target: target.as_ref().into() })
    }

    fn gone(self, path: &str) -> Self {
        self.item(Item::Gone { path: path.into() })
    }

    fn onto(self, original: Original) -> std::io::Result<Vec<String>> {
        original.merge(&mut &self.item(Item::End).0[..])
    }
}

#[test]
fn nothing_hidden_and_no_secret_is_sent() {
    let scene = Scene::new();
    scene.write(".env", &format!("TOKEN={SECRET}"));
    scene.write("large", &format!("{}{SECRET}{}", "x".repeat(MAX_PIECE - 8), "x".repeat(MAX_PIECE)));
    symlink("token", scene.work.join("alias")).unwrap();
    let (_, wire, remarks) = scene.send();
    for sent in ["a as it was", "src/c as it was", "ci/job as it was", "policy.yaml as it was"] {
        assert!(wire.contains(sent), "{sent}");
    }
    for kept in ["private/key", "token as it was", "outside/x", &SECRET[..6]] {
        assert!(!wire.contains(kept), "{kept}");
    }
    assert!(
        remarks.len() == 2 && remarks[0].contains(".env is not copied in: it holds a secret"),
        "{remarks:?}"
    );
}

#[test]
fn ordinary_changes_come_back() {
    let scene = Scene::new();
    let changes = Changes::default().gone("src/c").gone("src").gone("b").folder("b").file("b/new", "new");
    let changes =
        changes.file_with_mode("a", "edited", 0o6755).file("src", "a file now").link("b/up", "../a");
    assert_eq!(changes.link("whole", scene.work.join("a")).onto(scene.send().0).unwrap(), [""; 0]);
    for (name, text) in [("b/up", "edited"), ("whole", "edited"), ("b/new", "new"), ("src", "a file now")] {
        assert_eq!(scene.read(name).unwrap(), text);
    }
    assert_eq!(scene.mode("a"), 0o755);
    assert!(scene.all().iter().all(|(path, _)| !path.to_string_lossy().contains("reeve-")));
}

#[test]
fn a_path_that_leads_out_or_a_copy_that_is_cut_short_changes_nothing() {
    let scene = Scene::new();
    let (before, begun) = (scene.all(), || Changes::default().gone("a").file("b", "edited"));
    for path in [
        "../outside/x",
        scene.outside.join("x").to_str().unwrap(),
        "src/../../outside/x",
        "",
        ".",
        "a/",
        "a\0",
        &["a"; 2049].join("/"),
    ] {
        assert!(begun().file(path, "planted").onto(scene.send().0).is_err(), "{path}");
        assert!(begun().gone(path).onto(scene.send().0).is_err(), "{path}");
    }
    let whole = begun().item(Item::End).0;
    for length in (0..whole.len()).step_by(7) {
        assert!(scene.send().0.merge(&mut &whole[..length]).is_err());
    }
    assert_eq!(scene.all(), before);
}

#[test]
fn no_symlink_is_followed_and_none_is_made_that_leads_out() {
    let scene = Scene::new();
    let changes = Changes::default().file("door/x", "planted").folder("door/y").gone("door/x");
    let changes =
        changes.link("l0", &scene.outside).link("l1", "..").link("l2", "door/x").link("l3", "token");
    // The last of these sends the two before it out.
    let changes = changes.link("l4", "here/../outside").link("l5", "here/door").link("here", ".");
    let remarks = changes.file("here/ci/job", "planted").onto(scene.send().0).unwrap();
    assert_eq!(remarks.len(), 9, "{remarks:#?}");
    assert!((0..6).all(|number| !scene.work.join(format!("l{number}")).is_symlink()));
    assert_eq!(fs::read_dir(&scene.outside).unwrap().count(), 1);
    assert_eq!(scene.read("door/x").unwrap(), "../outside/x as it was");
    assert_eq!(scene.read("ci/job").unwrap(), "ci/job as it was");
}

#[test]
fn what_is_hidden_protected_or_reeves_is_never_changed() {
    let scene = Scene::new();
    fs::hard_link(scene.work.join(".git/config"), scene.work.join("twin")).unwrap();
    let before = scene.all();
    let present = ["private/key", "ci/job", "token", "policy.yaml", "twin", ".git/config"];
    let absent = ["absent", "private/new", "ci/new", "CI/new", ".git/commondir", ".git/hooks", ".mcp.json"];
    let changes = present.iter().chain(&["ci", ".git"]).fold(Changes::default(), |all, path| all.gone(path));
    let changes = present.iter().chain(&absent).fold(changes, |all, path| all.file(path, "planted"));
    changes.link(".claude", "src").folder(".vscode").onto(scene.send().0).unwrap();
    let mut after = scene.all();
    after.retain(|(path, _)| !path.to_string_lossy().contains("reeve-set-aside-"));
    assert_eq!(after, before);
    assert_eq!(scene.set_aside(".mcp.json").unwrap(), "planted");
}

#[test]
fn what_was_changed_here_meanwhile_is_kept_and_so_is_the_workloads() {
    let scene = Scene::new();
    ["d", "e", "f"].iter().for_each(|name| scene.write(name, "as it was"));
    scene.write(".env", SECRET);
    let original = scene.send().0;
    ["a", "b", "new", "src/mine", "f"].iter().for_each(|name| scene.write(name, "mine"));
    fs::remove_file(scene.work.join("d")).unwrap();
    fs::set_permissions(scene.work.join("e"), Permissions::from_mode(0o600)).unwrap();
    let changes = Changes::default().gone("src/c").gone("src").gone("b").gone(".env").file("f", "as it was");
    let changes = ["a", "new", "d", "e", ".env"].iter().fold(changes, |all, name| all.file(name, "theirs"));
    assert_eq!(changes.onto(original).unwrap().len(), 6);
    for name in ["a", "b", "new", "src/mine", "f"] {
        assert_eq!(scene.read(name).unwrap(), "mine");
    }
    for name in ["a", "new", "d", ".env"] {
        assert_eq!(scene.set_aside(name).unwrap(), "theirs");
    }
    assert_eq!(
        (scene.read(".env").unwrap(), scene.read("d"), scene.read("src/c")),
        (SECRET.into(), None, None)
    );
    assert_eq!((scene.read("e").unwrap(), scene.mode("e")), ("theirs".into(), 0o600));
}

#[test]
fn a_killed_runs_landing_is_removed_and_not_sent() {
    let scene = Scene::new();
    scene.write(".reeve-incoming-0000/7", "half a copy");
    assert!(!scene.send().1.contains("half a copy"));
    assert!(!scene.work.join(".reeve-incoming-0000").exists());
}

#[test]
fn a_file_that_can_be_put_nowhere_is_not_lost_and_nothing_is_removed() {
    let scene = Scene::new();
    let too_long = "n".repeat(300);
    let remarks = Changes::default().gone("a").file(&too_long, "moved").onto(scene.send().0).unwrap();
    assert!(remarks[0].contains("cannot be set aside") && scene.read("a").is_some(), "{remarks:?}");
    assert!(scene.send().2[0].contains("holds files of an earlier run"));
    assert!(scene.all().iter().any(|(_, text)| text.as_deref() == Some("moved")));
}

#[test]
fn nothing_arrives_in_a_folder_that_is_read_only() {
    let scene = Scene::new();
    let policy = |writable| {
        format!(
            "version: 1\nfilesystem_policy: {{ include_workdir: false, read_only: ['${{workdir}}'], read_write: [{writable}] }}"
        )
    };
    let (before, changes) = (scene.all(), || Changes::default().file("a", "planted").file("src/c", "edited"));
    assert!(changes().onto(scene.send_under(&policy("")).0).is_err());
    assert_eq!(scene.all(), before);
    changes().onto(scene.send_under(&policy("'${workdir}/src'")).0).unwrap();
    assert_eq!(scene.read("src/c").unwrap(), "edited");
    assert!(scene.all().iter().all(|it| before.contains(it) || it.0.starts_with(scene.work.join("src"))));
}

#[test]
fn what_is_too_deep_is_left_out_and_only_the_first_few_are_named() {
    let (scene, deep) = (Scene::new(), "d/".repeat(255));
    scene.write(&format!("{deep}file"), "within reach");
    (0..30).for_each(|n| scene.write(&format!("{deep}{n}/file"), "out of reach"));
    let (_, wire, remarks) = scene.send();
    assert!(wire.contains("within reach") && !wire.contains("out of reach"));
    assert!(
        remarks.len() == 21 && remarks[19].contains("too deep") && remarks[20].ends_with(" more"),
        "{remarks:?}"
    );
}

#[test]
fn a_copy_ends_past_its_bytes_or_its_files() {
    for (items, bytes) in [(1, 0), (0, 1)] {
        let mut tally = Tally::default();
        tally.add(1_000_000, 8 << 30).unwrap();
        assert!(tally.add(items, bytes).unwrap_err().to_string().contains("over 8 GiB or 1000000 files"));
    }
}

#[tokio::test]
async fn a_copy_ends_after_five_minutes_with_no_progress() {
    let (mut stream, _silent) = tokio::io::duplex(1);
    let copy = super::over(&mut stream, std::future::pending(), |mut stream| {
        let limits = [stream.read_timeout()?, stream.write_timeout()?];
        assert_eq!(limits.map(|limit| limit.unwrap().as_secs()), [300; 2]);
        // The kernel keeps this time, so no test's clock can hurry it.
        stream.set_read_timeout(Some(std::time::Duration::from_millis(1)))?;
        std::io::Read::read(&mut stream, &mut [0]).map_err(super::explained)
    });
    assert_eq!(copy.await.unwrap_err().to_string(), "nothing has moved for 300 s");
}

impl Original {
    /// With the folder, which it needs.
    pub(crate) fn sample() -> (Self, impl Sized) {
        let scene = Scene::new();
        (scene.send().0, scene)
    }
}
