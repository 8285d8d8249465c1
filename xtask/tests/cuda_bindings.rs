//! The bindings of `gpuinst-cuda` are kept in the repository, so that a build needs neither libclang nor CUDA.
//!
//! They hold those of NVIDIA's names that the crate uses. To add one, use it there and run this test with
//! `GPUINST_UPDATE_BINDINGS=1`. The test is not in that crate, which does not compile until then.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use bindgen::callbacks::{DeriveTrait, ImplementsTrait, ParseCallbacks};
use regex::{Captures, Regex};
use xtask::toolkit::{install_wheels, newest_headers, nvtx_headers, rerun_with_libclang};

const OUTPUT: &str = "../gpuinst-cuda/src/sys.rs";

/// bindgen cannot evaluate a macro that has a cast.
const HEADER: &str = "
#define __CUDA_API_VERSION_INTERNAL
#define NVTX_NO_IMPL
#include <cuda.h>
#include <generated_cuda_meta.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_pcsampling.h>
#include <cupti_version.h>
#include <nvml.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtMem.h>
#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>
static const size_t CU_STREAM_LEGACY_AS_INT = (size_t)CU_STREAM_LEGACY;
static const size_t CU_STREAM_PER_THREAD_AS_INT = (size_t)CU_STREAM_PER_THREAD;
static const int NVTX_NO_PUSH_POP_TRACKING_AS_INT = NVTX_NO_PUSH_POP_TRACKING;
";

/// The opaque pointers that become types of `handles.rs`.
const HANDLES: [(&str, &str); 11] = [
    ("CUcontext", "Context"),
    ("CUevent", "Event"),
    ("CUfunction", "Function"),
    ("CUgraph", "Graph"),
    ("CUgraphExec", "GraphExec"),
    ("CUgraphNode", "Node"),
    ("CUgreenCtx", "GreenContext"),
    ("CUkernel", "Function"),
    ("CUlibrary", "Library"),
    ("CUmodule", "Module"),
    ("CUstream", "Stream"),
];

#[derive(Debug)]
struct HandlesArePlain;

impl ParseCallbacks for HandlesArePlain {
    fn blocklisted_type_implements_trait(&self, _: &str, _: DeriveTrait) -> Option<ImplementsTrait> {
        Some(ImplementsTrait::Yes)
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

/// NVIDIA's names in the Rust files under `folder`, outside comments and strings.
fn used_names(folder: &Path, names: &mut BTreeSet<String>) {
    let token = regex(
        r#"//.*|"(?:[^"\\]|\\(?s:.))*"|\b((?:cu|cupti|nvml|[nN]vtx)[A-Z]\w+|(?:CU|NVML_|NVTX_|NVTX3EXT_)\w+)"#,
    );
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            used_names(&path, names);
        } else if path.extension().is_some_and(|it| it == "rs") && path != Path::new(OUTPUT) {
            let source = fs::read_to_string(path).unwrap();
            names.extend(token.captures_iter(&source).filter_map(|it| Some(it.get(1)?.as_str().into())));
        }
    }
}

/// `wanted` is a pattern for the names.
fn generate(wanted: &str) -> String {
    let more = install_wheels("more-headers", &["nvidia-cuda-crt==13.5.79", "nvidia-nvml-dev==13.5.79"]);
    let folders =
        [more.unwrap().join("nvidia/cu13/include"), nvtx_headers().unwrap(), newest_headers().unwrap()];
    // The wheel of libclang has no `stddef.h`.
    let compilers = Command::new("cc").arg("-print-file-name=include").output().unwrap().stdout;
    let builder = bindgen::builder()
        .header_contents("all.h", HEADER)
        .clang_args(folders.map(|folder| format!("-I{}", folder.display())))
        .clang_args(["-isystem", str::from_utf8(&compilers).unwrap().trim()])
        .detect_include_paths(false)
        .allowlist_item(wanted)
        .ctypes_prefix("ffi")
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .derive_debug(false)
        .derive_default(true)
        .no_default(".*_params_st")
        .no_copy(".*_params_st")
        .parse_callbacks(Box::new(HandlesArePlain))
        .disable_header_comment()
        .raw_line("// Generated from NVIDIA's headers by xtask/tests/cuda_bindings.rs.")
        .raw_line("use std::ffi;")
        .formatter(bindgen::Formatter::Prettyplease);
    let builder = HANDLES.into_iter().fold(builder, |builder, (theirs, ours)| {
        builder.blocklist_type(theirs).raw_line(format!("pub type {theirs} = crate::handles::{ours};"))
    });
    builder.generate().unwrap().to_string()
}

/// Functions become types, since they are looked up at run time. An enum keeps only the values that are used.
fn tidy(bindings: &str, names: &BTreeSet<String>) -> String {
    let function = regex(r#"unsafe extern "C" \{\s*pub fn (\w+)(\([^;]*);\s*\}"#);
    let bindings = function.replace_all(bindings, |it: &Captures| {
        format!("pub type {} = unsafe extern \"C\" fn{};", &it[1], it[2].replace("\n    ", "\n"))
    });
    let bindings = regex(r"pub const (\w+):[^;]*;\n")
        .replace_all(&bindings, |it: &Captures| if names.contains(&it[1]) { &it[0] } else { "" }.to_owned());
    regex(r"pub type \w+ = \w+_params_st;\n").replace_all(&bindings, "").replace("_params_st", "_params")
}

#[test]
fn bindgen_gives_the_bindings_that_are_kept() {
    if rerun_with_libclang().unwrap() {
        return;
    }
    let mut names = BTreeSet::new();
    used_names(Path::new(OUTPUT).parent().unwrap(), &mut names);
    // bindgen gives a value only with its enum.
    let enums = generate("(CU|Nvtx).*");
    let constant = regex(r"pub const (\w+): (\w+) =");
    let enums =
        constant.captures_iter(&enums).map(|it| it.extract().1).filter(|[name, _]| names.contains(*name));
    let wanted = Vec::from_iter(names.iter().map(String::as_str).chain(enums.map(|[_, kind]| kind)));
    let bindings = tidy(&generate(&wanted.join("|")), &names);
    if env::var_os("GPUINST_UPDATE_BINDINGS").is_some() {
        fs::write(OUTPUT, &bindings).unwrap();
    }
    let is_current = fs::read_to_string(OUTPUT).unwrap() == bindings;
    assert!(
        is_current,
        "the names or the headers have changed: run this test with GPUINST_UPDATE_BINDINGS=1"
    );
}
