//! The `lshdb` command. Its code is in the library, so that the Python package can hold it too.

fn main() -> std::process::ExitCode {
    lshdb::cli::run(std::env::args_os()).into()
}
