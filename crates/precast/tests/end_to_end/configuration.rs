//! One configuration file for every command.

use crate::rig::Rig;

#[test]
fn commands_use_the_folders_that_the_file_names_unless_an_option_names_others() {
    let rig = Rig::window_post();
    std::fs::rename(rig.path("params"), rig.path("named")).unwrap();
    rig.write("a.toml", "srs.param_cache = 'named'\nsrs.cache_dir = 'keys'\ngpus.backend = 'cpu'");
    let optimize = |variables: &[(&str, &str)]| {
        let mut command = rig.bare_command("params optimize wpost-2k");
        let output = command.envs(variables.iter().copied()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let from_systemd = ("CACHE_DIRECTORY", "unit:other");
    assert!(optimize(&[("PRECAST_CONFIG", "a.toml"), from_systemd]).contains("\"keys/wpost-2k."));
    assert!(optimize(&[("FIL_PROOFS_PARAMETER_CACHE", "named"), from_systemd]).contains("\"unit/wpost-2k."));

    rig.succeeds("verify wpost.json wpost.proof --config a.toml");
    rig.fails("verify wpost.json wpost.proof --config a.toml --params absent", "absent");
}

#[test]
fn a_client_dials_the_address_in_the_file() {
    let rig = Rig::new();
    rig.write("a.toml", "daemon.listen = 'unix:named.sock'");
    rig.fails("status --config a.toml", "unix://named.sock");
    rig.fails("status --config a.toml --addr unix:other.sock", "unix://other.sock");
}

#[test]
fn a_file_that_cannot_be_used_stops_only_the_commands_that_read_it() {
    let rig = Rig::new();
    rig.write("a.toml", "\ngpus.keep_free = 'lots'");
    rig.fails("params list --config a.toml", "a.toml, line 2: gpus.keep_free");
    rig.fails("params list --config absent.toml", "cannot read absent.toml");
    rig.succeeds("sample winning-2k --out request.json --config a.toml");
}
