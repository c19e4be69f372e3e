//! Runs a compiled filter as the kernel would, and holds it against its table. The builder's own libseccomp made it,
//! and a call that it misplaces would be allowed without a sign.

use libc::*;

use super::compile::{Action, Rule, Test};

/// Past the last number that the table names.
const CALLS: c_long = 600;
const X32: c_long = 1 << 30;
/// `AUDIT_ARCH_I386` and `AUDIT_ARCH_ARM`.
const OTHER_ARCHITECTURES: [u32; 2] = [0x4000_0003, 0x4000_0028];

type Arguments = [u64; 6];

pub(super) fn does_as(program: &[u8], rules: &[&Rule]) -> Result<(), String> {
    let (program, _) = program.as_chunks::<8>();
    // It begins by loading the architecture and comparing it. With a wrong one, no sandbox would start.
    let [.., a, b, c, d] = *program.get(1).ok_or("the filter is empty")?;
    let native = u32::from_ne_bytes([a, b, c, d]);
    for call in 0..CALLS {
        let rules: Vec<_> = rules.iter().filter(|rule| rule.calls.contains(&call)).collect();
        for arguments in rules.iter().flat_map(|rule| around(rule)).chain([[0; 6], [u64::MAX; 6]]) {
            let matching = rules.iter().filter(|rule| rule.when.iter().all(|test| holds(*test, &arguments)));
            let wanted: Vec<_> = matching.map(|rule| verdict(rule.action)).collect();
            let got = run(program, native, call, &arguments)?;
            if !(wanted.contains(&got) || wanted.is_empty() && got == SECCOMP_RET_ALLOW) {
                return Err(format!("the filter gives {got:#x} for call {call} with {arguments:x?}"));
            }
        }
        let x32 = cfg!(target_arch = "x86_64").then_some((native, call | X32));
        for (architecture, call) in OTHER_ARCHITECTURES.map(|other| (other, call)).into_iter().chain(x32) {
            if run(program, architecture, call, &[0; 6])? != verdict(Action::Fail(ENOSYS)) {
                return Err(format!(
                    "the filter does not refuse call {call} of architecture {architecture:#x}"
                ));
            }
        }
    }
    Ok(())
}

/// Arguments that the rule matches, and the same with each bit turned over.
fn around(rule: &Rule) -> impl Iterator<Item = Arguments> {
    let mut hit = [0; 6];
    for test in rule.when {
        let (at, value) = match *test {
            Test::Is(at, value) | Test::Masked(at, _, value) | Test::HasBit(at, value) => (at, value),
            Test::Above(at, value) => (at, value + 1),
        };
        hit[at as usize] |= u64::from(value.cast_unsigned());
    }
    let near = (0..6 * 64).map(move |bit| {
        let mut near = hit;
        near[bit / 64] ^= 1 << (bit % 64);
        near
    });
    near.chain([hit])
}

fn holds(test: Test, arguments: &Arguments) -> bool {
    let int = |at: u32| arguments[at as usize] as i32;
    match test {
        Test::Is(at, value) => int(at) == value,
        Test::Masked(at, mask, value) => int(at) & mask == value,
        Test::HasBit(at, bit) => int(at) & bit == bit,
        Test::Above(at, value) => arguments[at as usize] > value as u64,
    }
}

fn verdict(action: Action) -> u32 {
    match action {
        Action::Fail(errno) => SECCOMP_RET_ERRNO | errno.cast_unsigned(),
        Action::Skip => SECCOMP_RET_ERRNO,
        Action::Ask => SECCOMP_RET_USER_NOTIF,
    }
}

/// The part of classic BPF that libseccomp writes, on a `seccomp_data`.
fn run(program: &[[u8; 8]], architecture: u32, call: c_long, arguments: &Arguments) -> Result<u32, String> {
    let mut data = [(call as u32).to_ne_bytes(), architecture.to_ne_bytes(), [0; 4], [0; 4]].concat();
    data.extend(arguments.iter().flat_map(|argument| argument.to_ne_bytes()));
    let (mut at, mut held) = (0, 0);
    loop {
        let [code @ .., yes, no, a, b, c, d] = *program.get(at).ok_or("the filter runs past its end")?;
        let (code, value) = (u32::from(u16::from_ne_bytes(code)), u32::from_ne_bytes([a, b, c, d]));
        let jump = |holds| usize::from(if holds { yes } else { no });
        at += 1;
        match code {
            _ if code == BPF_LD | BPF_W | BPF_ABS => {
                held = u32::from_ne_bytes(data.as_chunks().0[value as usize / 4])
            }
            _ if code == BPF_ALU | BPF_AND => held &= value,
            _ if code == BPF_JMP | BPF_JA => at += value as usize,
            _ if code == BPF_JMP | BPF_JEQ => at += jump(held == value),
            _ if code == BPF_JMP | BPF_JGT => at += jump(held > value),
            _ if code == BPF_JMP | BPF_JGE => at += jump(held >= value),
            BPF_RET => return Ok(value),
            _ => return Err(format!("the filter has the unknown instruction {code:#x}")),
        }
    }
}
