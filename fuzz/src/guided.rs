//! One target under libFuzzer. `cargo xtask fuzz` builds it with coverage, and starts it in the target's folder.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use gpuinst_fuzz::Target;

static TARGET: LazyLock<&Target> =
    LazyLock::new(|| Target::named(&env::var("FUZZ_TARGET").unwrap_or_default()));

fn sow() {
    fs::create_dir_all("corpus").expect("the folder can be written");
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("the folder can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    TARGET.accepts(input);
});
