//! The helper on kernels whose loads and stores follow from their source. The starter's test covers probes.

use std::sync::LazyLock;

use xtask::toolkit::Toolkit;

use super::Planned;
use crate::{Counting, Function, Init, Instruction, Plan, Result, Tool, ToolOption, Unit};

const SOURCE: &str = "
    __global__ void add(float* x, const float* y) { x[threadIdx.x] += y[threadIdx.x]; }
    __global__ void clear(float* x) { *x = 0; }
    __global__ void clear(int* x) { *x = 0; }";

fn compile(architecture: u32) -> Vec<u8> {
    Toolkit::find().unwrap().compile(SOURCE, &format!("-cubin -arch=sm_{architecture}")).unwrap()
}

static CUBIN: LazyLock<Vec<u8>> = LazyLock::new(|| compile(90));

/// Counts the threads at each load, and removes one family of instructions.
#[derive(Default)]
struct Remover(String);

impl Tool for Remover {
    fn options(&self) -> &'static [ToolOption] {
        const { &[ToolOption::new::<String>("remove", "STG", "")] }
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.option("remove").map(|family| self.0 = family)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for at in function.instructions() {
            match at.opcode().family().as_str() {
                family if family == self.0 => plan.remove(at),
                "LDG" => plan.count_as(at, Counting { unit: Unit::Threads, exclude_predicated_off: false }),
                _ => {}
            }
        }
        Ok(())
    }
}

fn families<'a>(instructions: impl Iterator<Item = &'a Instruction>) -> Vec<&'a str> {
    instructions.map(|at| at.opcode().family().as_str()).collect()
}

#[test]
fn it_shows_what_is_counted_and_removed() {
    for name in ["add", "add(float*, float const*)", "_Z3addPfPKf"] {
        let planned = Planned::new(Remover::default(), &CUBIN, name).unwrap();
        assert_eq!((families(planned.counted()), families(planned.removed())), (vec!["LDG"; 2], vec!["STG"]));
        let text = planned.to_string();
        let words = text.lines().map(|line| Vec::from_iter(line.split_whitespace().skip(1)).join(" "));
        let steps: Vec<String> = words.skip(1).filter(|line| line.contains(' ')).collect();
        assert_eq!(steps, ["LDG.E count threads", "LDG.E count threads", "STG.E removed"], "{text}");
        assert!(text.starts_with("add(float*, float const*):\n  0000 "), "{text}");
    }
    let planned = Planned::with_options(Remover::default(), &CUBIN, "add", &[("remove", "FADD")]).unwrap();
    assert_eq!(families(planned.removed()), ["FADD"]);
}

#[test]
fn each_failure_names_its_cause() {
    let fails = |cubin: &[u8], kernel, options: &[(&str, &str)], cause| {
        let error = Planned::with_options(Remover::default(), cubin, kernel, options).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    };
    fails(&CUBIN, "sub", &[], "no kernel sub; it has: ");
    fails(&CUBIN, "clear", &[], "several kernels are named clear: clear(");
    fails(&CUBIN, "add", &[("keep", "1")], "there is no option keep; there are: remove");
    fails(&CUBIN, "add", &[("remove", "EXIT")], "it cannot be removed");
    fails(&compile(87), "add", &[], "is for sm_87");
    fails(SOURCE.as_bytes(), "add", &[], "not a cubin");
}
