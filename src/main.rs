//! The `reeve` command.

fn main() -> std::process::ExitCode {
    reeve::run()
}
