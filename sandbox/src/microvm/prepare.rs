//! Takes a kernel and its modules out of the distribution's packages. Nothing is installed, so it needs no root.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Kernel;
use crate::Refusal;
use crate::scratch::Scratch;

/// In the order that they load in. Each is built in or a module.
const NEEDED: [&str; 10] = [
    "virtio",
    "virtio_ring",
    "virtio_mmio",
    "virtio_console",
    "netfs",
    "9pnet",
    "9pnet_virtio",
    "9p",
    "overlay",
    "unix_diag",
];
/// Since this one, 9p keeps no cache unless asked to, needs only these modules, and knows `directio`.
const OLDEST: [u32; 2] = [6, 8];
/// Debian 12's newer kernel, later Debians' own, and Ubuntu's for guests.
const META_PACKAGES: [&str; 3] = ["linux-image-6.12-amd64", "linux-image-amd64", "linux-image-virtual"];
const KERNEL_PACKAGES: [&str; 3] = ["linux-image-", "linux-binary-", "linux-modules-"];
const DECOMPRESSORS: [(&str, &str); 3] = [("gz", "gzip"), ("xz", "xz"), ("zst", "zstd")];
const FROM: &str =
    "pass --from with a kernel's .deb, a folder that one is unpacked in, or / for an installed one";

/// Keeps a kernel in `folder`. With no `sources`, its packages are downloaded. `say` is told of each slow step.
pub fn prepare(folder: &Path, sources: &[PathBuf], say: impl Fn(&str)) -> Result<Kernel, Refusal> {
    super::check_host()?;
    let unwritable = || Refusal::cannot(format!("write to {}", folder.display()));
    let (scratch, _) = Scratch::make(&folder.join("packages")).map_err(unwritable())?;
    let _turn = File::open(folder).and_then(|it| it.lock().map(|()| it)).map_err(unwritable())?;
    Kernel::check_format(folder)?;
    let root = match sources {
        [root] if root.is_dir() => root.clone(),
        [] => unpack(&download(&scratch.path, &say)?, &scratch.path, &say)?,
        packages => unpack(packages, &scratch.path, &say)?,
    };
    let (release, image, modules) = newest(&root)?;
    let image = fs::read(&image).map_err(Refusal::cannot(format!("read {}", image.display())))?;
    let modules = read_modules(&modules)?;
    Kernel::keep(folder, release, &image, &modules).map_err(unwritable())
}

fn download(into: &Path, say: impl Fn(&str)) -> Result<Vec<PathBuf>, Refusal> {
    let mut search = Command::new("apt-cache");
    search.args(["depends", "--important"]);
    let known = output(search.args(META_PACKAGES), &format!("run `apt-get update`, or {FROM}"))?;
    let known = String::from_utf8_lossy(&known);
    let meta = META_PACKAGES.iter().find(|meta| known.lines().any(|line| line == **meta));
    let meta = meta.ok_or_else(|| Refusal::new("apt knows of no kernel", "run `apt-get update`"))?;

    let all = output(Command::new("apt-cache").args(["depends", "--important", "--recurse", meta]), FROM)?;
    let all = String::from_utf8_lossy(&all);
    let is_kernels = |name: &&str| KERNEL_PACKAGES.iter().any(|start| name.starts_with(start));
    let names: Vec<_> = all.lines().filter(is_kernels).filter(|name| name != meta).collect();
    say(&format!("downloading {}", names.join(", ")));
    let mut download = Command::new("apt-get");
    download.args(["download", "-o", "APT::Sandbox::User=root"]).args(names).current_dir(into);
    output(&mut download, "run `apt-get update`, and try again")?;
    Ok(list(into).collect())
}

fn unpack(packages: &[PathBuf], scratch: &Path, say: impl Fn(&str)) -> Result<PathBuf, Refusal> {
    let root = scratch.join("root");
    for package in packages {
        say(&format!("unpacking {}", package.file_name().unwrap_or_default().display()));
        output(Command::new("dpkg-deb").args(["--extract", "--"]).args([package, &root]), FROM)?;
    }
    Ok(root)
}

/// The release, the image and the folder of modules.
fn newest(root: &Path) -> Result<(String, PathBuf, PathBuf), Refusal> {
    let folders = ["lib/modules", "usr/lib/modules"].into_iter().flat_map(|it| list(&root.join(it)));
    let kernels = folders.filter_map(|modules| {
        let release = modules.file_name()?.to_str()?.to_owned();
        let images = [root.join(format!("boot/vmlinuz-{release}")), modules.join("vmlinuz")];
        Some((release, images.into_iter().find(|image| image.is_file())?, modules))
    });
    match kernels.max_by_key(|(release, ..)| numbers(release)) {
        None => Err(Refusal::new("found no kernel with its modules", FROM)),
        Some((release, ..)) if numbers(&release)[..] < OLDEST[..] => {
            let [major, minor] = OLDEST;
            Err(Refusal::new(format!("a guest needs Linux {major}.{minor}, and this is {release}"), FROM))
        }
        Some(kernel) => Ok(kernel),
    }
}

fn numbers(release: &str) -> Vec<u32> {
    release.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

fn read_modules(folder: &Path) -> Result<Vec<(&'static str, Vec<u8>)>, Refusal> {
    let name_of = |path: &Path| Some(path.file_name()?.to_str()?.split_once(".ko")?.0.to_owned());
    let built_in = fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
    let built_in: Vec<_> = built_in.lines().filter_map(|line| name_of(line.as_ref())).collect();
    let (mut files, mut waiting) = (HashMap::new(), vec![folder.join("kernel")]);
    while let Some(path) = waiting.pop() {
        match name_of(&path) {
            Some(name) => drop(files.insert(name, path)),
            None if !path.is_symlink() => waiting.extend(list(&path)),
            None => {}
        }
    }
    let modules = NEEDED.into_iter().filter(|name| !built_in.iter().any(|it| it == name)).map(|name| {
        let fix = "use the distribution's ordinary kernel: its cloud flavour has no 9p";
        let file = files.get(name).ok_or_else(|| Refusal::new(format!("the kernel has no `{name}`"), fix))?;
        let module = match DECOMPRESSORS.iter().find(|(end, _)| file.extension() == Some(OsStr::new(end))) {
            Some((_, tool)) => {
                output(Command::new(tool).args(["-dc", "--"]).arg(file), &format!("install {tool}"))
            }
            None => fs::read(file).map_err(Refusal::cannot(format!("read {}", file.display()))),
        };
        Ok((name, module?))
    });
    modules.collect()
}

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn output(command: &mut Command, fix: &str) -> Result<Vec<u8>, Refusal> {
    let why = match command.env("LC_ALL", "C").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(output) => super::last_lines(&output.stderr),
        Err(error) => error.to_string(),
    };
    Err(Refusal::new(format!("{} failed: {why}", command.get_program().display()), fix))
}
