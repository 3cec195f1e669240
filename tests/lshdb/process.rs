//! The command as a Unix process: pipes, signals and the umask.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal, signal};

use crate::command::{BUILD, folder_with_index, folder_with_inputs};
use crate::support::command::{PROGRAM, Ran};
use crate::support::{Data, Folder, npy};

fn piped(folder: &Folder, arguments: &str, input: &[u8]) -> Ran {
    let mut child = folder.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
    // A command that refuses its arguments may be gone already.
    let _ = child.stdin.take().unwrap().write_all(input);
    Ran::from(child.wait_with_output().unwrap())
}

#[test]
fn standard_input_serves_for_rows_ids_and_queries() {
    let folder = folder_with_index();
    folder.write("-", "a file of this name changes nothing");
    for input in ["-", "/dev/stdin"] {
        piped(&folder, &format!("build {input} -o b.lsh --metric l2 --force"), &folder.read("rows.npy")).succeeds();
        assert!(folder.read("b.lsh") == folder.read("a.lsh"));
    }
    piped(&folder, &format!("{BUILD} --ids - --force"), b"a\nb\nc\n").succeeds();
    assert_eq!(piped(&folder, "search a.lsh - -k 1", &folder.read("queries.npy")).succeeds()[1]["ids"][0], "c");
}

#[test]
fn a_dash_that_cannot_be_served_is_refused() {
    let folder = folder_with_inputs();
    for arguments in ["build - - -o a.lsh --metric l2", "build - --ids - -o a.lsh --metric l2"] {
        piped(&folder, arguments, &folder.read("rows.npy")).fails(2, &["standard input", "once"]);
    }
    folder.run("build rows.npy -o - --metric l2").fails(2, &["standard output"]);
    assert_eq!(folder.names(), ["queries.npy", "rows.npy"]);
}

#[test]
fn a_reader_that_closes_the_pipe_ends_the_search_quietly() {
    let folder = folder_with_index();
    // Far more results than a pipe holds.
    folder.write("many.npy", npy::float32(&Data::gaussian(40_000, 2, 1)));
    let mut child = folder.command("search a.lsh many.npy").spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(first.starts_with("{\"query\":0,"), "{first}");
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}

#[test]
fn the_mode_of_an_index_follows_the_umask() {
    let folder = folder_with_inputs();
    for (umask, mode) in [("022", 0o644), ("077", 0o600), ("002", 0o664)] {
        let script = format!("umask {umask} && exec \"$0\" {BUILD} --force");
        let output = Command::new("sh").args(["-c", &script, PROGRAM]).current_dir(folder.root()).output().unwrap();
        Ran::from(output).succeeds();
        assert_eq!(folder.path("a.lsh").metadata().unwrap().permissions().mode() & 0o777, mode);
        // A file that is replaced keeps its mode.
        std::fs::remove_file(folder.path("a.lsh")).unwrap();
    }
}

/// Starts a build over `a.lsh` that would take many seconds, and returns once it has begun its unfinished file.
#[allow(unsafe_code)]
fn start_long_build(folder: &Folder) -> Child {
    folder.write("long.npy", npy::float32(&Data::gaussian(60_000, 32, 1)));
    let files = folder.names().len();
    let mut command = folder.command("build long.npy -o a.lsh --metric l2 --force --key-bits 12 --threads 1");
    // A shell's background job ignores SIGINT, and the command would go on doing so.
    let heed = || {
        // SAFETY: the default action runs none of our code.
        unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }.map(drop).map_err(Into::into)
    };
    // SAFETY: `signal` may be called between a fork and an exec.
    unsafe { command.pre_exec(heed) };
    let mut child = command.env("LSHDB_KERNEL", "scalar").spawn().unwrap();
    while !folder.names().iter().any(|name| name.contains("a.lsh.")) {
        assert_eq!(child.try_wait().unwrap(), None, "the build ended too soon");
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(folder.names().len() > files);
    child
}

#[test]
fn a_signal_during_a_build_leaves_the_old_index_and_no_other_file() {
    for signal in ["INT", "TERM"] {
        let folder = folder_with_index();
        let (before, child) = (folder.read("a.lsh"), start_long_build(&folder));
        let sent = Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        Ran::from(child.wait_with_output().unwrap()).fails(1, &["interrupted"]);
        assert!(sent.success() && folder.read("a.lsh") == before);
        assert_eq!(folder.names(), ["a.lsh", "long.npy", "queries.npy", "rows.npy"]);
    }
}

#[test]
fn a_build_locks_out_others_and_what_it_leaves_when_killed_goes_with_the_next() {
    let folder = folder_with_index();
    let (before, mut child) = (folder.read("a.lsh"), start_long_build(&folder));
    let second = folder.run(&format!("{BUILD} --force"));
    child.kill().unwrap();
    child.wait().unwrap();
    second.fails(1, &["a.lsh", "being written by"]);
    assert!(folder.read("a.lsh") == before);
    folder.run(&format!("{BUILD} --force")).succeeds();
    assert!(folder.names().iter().all(|name| !name.contains("a.lsh.")), "{:?}", folder.names());
}
