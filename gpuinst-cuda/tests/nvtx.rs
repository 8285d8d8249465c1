//! Our side of NVTX against NVIDIA's. Started ranges belong to the whole process, so this test has its own.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::process::Command;

use gpuinst_cuda::{nvtx, ranges};
use libloading::Library;
use parking_lot::Mutex;
use xtask::toolkit::nvtx_headers;

/// It names its tool by a pointer, which NVTX allows in place of the variable.
const ANNOTATED: &str = r#"
#include <nvtx3/nvToolsExt.h>
#include <thread>
extern "C" int annotate(NvtxInitializeInjectionNvtxFunc_t attach, void (*look)()) {
  InitializeInjectionNvtx2_fnptr = attach;
  int level = nvtxRangePushA("outer");
  nvtxDomainHandle_t domain = nvtxDomainCreateA("mine");
  nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED, event.message.registered = nvtxDomainRegisterStringW(domain, L"gr\u00fcn");
  nvtxDomainRangePushEx(domain, &event), nvtxRangePushW(L"wide"), look();
  nvtxDomainRangePop(nvtxDomainCreateW(L"mine")), look();
  event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "event";
  nvtxRangePop(), nvtxRangePushEx(&event), nvtxRangePushA(nullptr), look();
  nvtxRangePop(), nvtxRangePop(), nvtxMarkA("no range");
  nvtxRangeId_t ids[] = {nvtxRangeStartA("a"), nvtxRangeStartW(L"b"), nvtxRangeStartEx(&event), nvtxDomainRangeStartEx(domain, &event)};
  look(), nvtxRangeEnd(ids[0]), nvtxDomainRangeEnd(domain, ids[3]);
  std::thread(look).join();
  nvtxRangeEnd(ids[1]), nvtxRangeEnd(ids[2]), look();
  nvtxRangePop(), nvtxRangePop(), look();
  return level == NVTX_NO_PUSH_POP_TRACKING;
}
"#;

static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[test]
fn each_way_to_open_a_range_is_heard() {
    extern "C" fn attach(tables: nvtx::Tables) -> c_int {
        nvtx::attach(tables)
    }
    extern "C" fn look() {
        SEEN.lock().push(ranges::open().map(|caller| caller.ranges.join("/")).unwrap_or_default());
    }
    let (headers, folder) = (nvtx_headers().unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("a.cpp"), ANNOTATED).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args(["-shared", "-fPIC", "a.cpp", "-o", "a.so", "-I"]).arg(headers);
    xtask::output(compiler.current_dir(&folder)).unwrap();
    type Annotate = unsafe extern "C" fn(extern "C" fn(nvtx::Tables) -> c_int, extern "C" fn()) -> c_int;
    // SAFETY: that is the function above.
    let is_level_unchanged = unsafe {
        let library = Library::new(folder.path().join("a.so")).unwrap();
        library.get::<Annotate>(b"annotate").unwrap()(attach, look)
    };
    assert_eq!(is_level_unchanged, 1);
    let started = "a/b/event/mine:event/outer";
    let expected =
        ["outer/mine:grün/wide", "outer/wide", "outer/event/(unnamed)", started, "b/event", "outer", ""];
    assert_eq!(*SEEN.lock(), expected);
}
