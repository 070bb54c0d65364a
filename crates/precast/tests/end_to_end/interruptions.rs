//! Kills, full disks and missing rights: nothing that a later run trusts is left, and nothing piles up.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::rig::Rig;

const GENERATE: &str = "params generate wpost-2k";
/// Files may have 512 bytes, or 1 KiB in some shells. A longer write is cut there and kills its process.
const DIES_WRITING: &str = "ulimit -c 0 && ulimit -f 1";
/// The same write fails, as it does on a full disk.
pub(crate) const DISK_FULL: &str = "trap '' XFSZ && ulimit -f 1";

/// `command`, after the shell command `setup`.
pub(crate) fn after(setup: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("{setup} && exec \"$@\"")).arg("sh");
    shell.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    shell.envs(command.get_envs().map(|(name, value)| (name, value.unwrap_or_default())));
    shell
}

/// The files of the cache and of the parameter folder.
fn files(rig: &Rig) -> Vec<PathBuf> {
    let of = |folder| {
        let entries = fs::read_dir(rig.path(folder)).into_iter().flatten();
        entries.map(move |entry| Path::new(folder).join(entry.unwrap().file_name()))
    };
    let mut files: Vec<_> = ["cache", "params"].into_iter().flat_map(of).collect();
    files.sort();
    files
}

/// Generates to the end, which must give the files of a run that nothing disturbed, and no others.
fn assert_recovers(rig: &Rig) {
    rig.succeeds(GENERATE);
    let clean = Rig::window_post();
    assert_eq!(files(rig), files(&clean));
    assert!(files(rig).iter().all(|file| rig.read(file) == clean.read(file)));
}

fn assert_no_parameters(rig: &Rig) {
    assert!(rig.params().check("wpost-2k".parse().unwrap()).is_err());
}

/// Sends SIGKILL to the command as soon as `is_due`.
fn kill(rig: &Rig, words: &str, mut is_due: impl FnMut(u32) -> bool) {
    let mut child = rig.command(words).stdout(Stdio::null()).spawn().unwrap();
    while !is_due(child.id()) {
        assert_eq!(child.try_wait().unwrap(), None, "it ended too soon");
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
}

/// The hundredths of a second for which a process has computed.
fn user_ticks(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    status.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
}

#[test]
fn kills_while_recording_and_generating_leave_nothing_trusted_and_no_pile() {
    let rig = Rig::new();
    kill(&rig, "params generate porep-2k", |process| user_ticks(process) >= 30);
    assert_eq!(files(&rig), [] as [PathBuf; 0]);

    for _ in 0..2 {
        assert!(after(DIES_WRITING, &rig.command(GENERATE)).output().unwrap().status.signal().is_some());
        let left = files(&rig);
        assert!(left.len() == 1 && left[0].extension().unwrap() == "partial", "{left:?}");
    }
    let partial = rig.params().params_path("wpost-2k".parse().unwrap()).with_added_extension("partial");
    kill(&rig, GENERATE, |_| partial.metadata().is_ok_and(|file| file.len() > 0));
    assert_no_parameters(&rig);
    assert_recovers(&rig);
}

#[test]
fn a_full_disk_is_an_error_that_names_the_file_and_leaves_no_part_of_it() {
    let rig = Rig::new();
    let output = after(DISK_FULL, &rig.command(GENERATE)).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(".pce") && said.contains(".params"), "{said}");
    assert_eq!(files(&rig), [Path::new("params/precast-development.json")]);
    assert_no_parameters(&rig);
}

#[test]
fn one_flipped_bit_in_the_parameters_names_the_file() {
    let rig = Rig::window_post();
    let path = rig.params().params_path("wpost-2k".parse().unwrap());
    let mut bytes = rig.read(&path);
    // Past the verifying key, among the points of H.
    bytes[100_000] ^= 1;
    rig.write(&path, bytes);
    let output = rig.run("prove wpost.json --out proof");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.lines().last().unwrap().contains(path.file_name().unwrap().to_str().unwrap()), "{said}");
    assert!(output.status.code() == Some(1) && !rig.path("proof").exists());
}

#[test]
fn proving_needs_no_root_no_locked_memory_and_no_folder_to_write_in() {
    let rig = Rig::window_post();
    let set_mode =
        |name: &Path, mode| fs::set_permissions(rig.path(name), Permissions::from_mode(mode)).unwrap();
    // Another user may not be allowed the way to this folder, so every path starts inside it.
    fs::hard_link(env!("CARGO_BIN_EXE_precast"), rig.path("precast")).unwrap();
    fs::remove_dir_all(rig.path("cache")).unwrap();
    fs::create_dir(rig.path("cache")).unwrap();
    let is_root = rig.path("").metadata().unwrap().uid() == 0;
    let user = if is_root { "setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "" };
    let prove = "./precast prove wpost.json --out /dev/null --params params --cache-dir cache";
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -l 64 && TMPDIR=cache {user} {prove}")]).current_dir(rig.path(""));
    command.env("PRECAST_CONFIG", "/dev/null");
    let folders = ["", "params", "cache"].map(Path::new);
    files(&rig).iter().for_each(|file| set_mode(file, 0o444));
    folders.iter().for_each(|folder| set_mode(folder, 0o555));
    let output = command.output().unwrap();
    folders.iter().for_each(|folder| set_mode(folder, 0o755));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("Permission denied"), "{said}");
}
