//! Completions and man pages.

use std::process::Command;

use crate::policy::run;
use crate::support::Rig;

#[test]
fn bash_completes_commands_flags_and_values() {
    let rig = Rig::new();
    let script = rig.write("completions", run(&rig, "completions bash", &[]).stdout);
    let complete = |line: &str| {
        let ask = r#". "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _reeve reeve "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        let output = Command::new("bash").args(["-c", ask]).arg(&script).args(line.split(' ')).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete("reeve dem"), "demo\n");
    assert_eq!(complete("reeve policy sch"), "schema\n");
    assert_eq!(complete("reeve run --pre"), "--preset\n");
    assert_eq!(complete("reeve run --preset cl"), "claude-code\n");
    assert_eq!(complete("reeve policy test --preset py"), "pypi\n");
    assert_eq!(complete("reeve run --backend pod"), "podman\n");
    assert_eq!(complete("reeve init-program --st"), "--state-dir\n");
    for (shell, flag) in [("zsh", "--preset"), ("fish", "-l preset")] {
        assert!(run(&rig, "completions", &[shell]).stdout.contains(flag), "{shell}");
    }
}

#[test]
fn each_command_has_a_man_page_with_its_flags_and_examples() {
    let rig = Rig::new();
    assert_eq!(run(&rig, "man --into pages", &[]).code, 0);
    let page = |name: &str| std::fs::read_to_string(rig.path(&format!("pages/{name}.1")));
    let top = run(&rig, "man", &[]).stdout;
    assert_eq!(top, page("reeve").unwrap());
    let named: Vec<_> = top.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.contains(&r"reeve\-run"), "{top}");
    for name in named {
        assert!(page(&name.replace('\\', "")).unwrap().contains(".SH EXAMPLES\n.nf\n\\&  "), "{name}");
    }
    let validate = page("reeve-policy-validate").unwrap();
    assert!(validate.contains(r"\fB\-\-strict\fR") && validate.contains(r"reeve policy validate \-\-strict"));
    assert!(page("reeve-demo-server").is_err());
}
