//! Golden listings. Each file in `tests/listings` names a kernel and a plan, and holds the rewritten code.
//! `docs/rewriting.md` describes the format.
//!
//! With `GPUINST_UPDATE_LISTINGS` set, the test writes the listings anew. The toolkit is a pinned one, so they are
//! the same on every machine.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use gpuinst_sass::Space;
use gpuinst_sass::probing::{AddressBound, AddressLimits};
use gpuinst_sass::probing::{Argument, Assignment, Call, Side};
use gpuinst_sass::{Bound, Counting, Cubin, Format, Guard, Holder, Instruction, Kernel, Limit, Part};
use gpuinst_sass::{FastPathRun, Register, Rewritten, Strategy, Unit};
use xtask::toolkit::Release;

use crate::plans::{Plan, Probes, call};
use crate::support::{hex, section_range, sections, stored};

const UPDATE: &str = "GPUINST_UPDATE_LISTINGS";
const SEPARATOR: &str = "\n---\n";

fn pinned(program: &str) -> Command {
    Command::new(Release::Newest.bin(program).unwrap())
}

fn compile(source: &str, options: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source.cu"), source).unwrap();
    let arguments = options.split_whitespace().chain(["source.cu", "-o", "made"]);
    xtask::output(pinned("nvcc").args(arguments).current_dir(&folder)).unwrap();
    fs::read(folder.path().join("made")).unwrap()
}

/// `P0`, `!UP1`, and any other register.
fn guard(text: &str) -> Guard {
    let name = text.trim_start_matches('!');
    let (file, number) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).expect(text));
    let file = match file {
        "R" => Register::General,
        "UR" => Register::Uniform,
        "P" => Register::Predicate,
        "UP" => Register::UniformPredicate,
        _ => panic!("{text} is no register"),
    };
    Guard { predicate: file(number.parse().unwrap()), negated: name != text }
}

fn register(text: &str) -> Register {
    guard(text).predicate
}

/// `place` is an offset, or else names the first instruction of a family.
fn id_in(kernel: &Kernel, place: &str) -> usize {
    let first = || kernel.instructions().iter().position(|at| at.opcode().family().as_str() == place);
    hex(place).map(|offset| offset as usize / Instruction::SIZE).or_else(first).expect(place)
}

/// `call` with the changes that `words` ask for.
fn with_options(mut call: Call, kernel: &Kernel, words: &[&str]) -> Call {
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let values = || value.split(',');
        let address = || kernel.instructions()[call.id].accesses()[0].address.unwrap();
        match key {
            "if" => call.only_if = values().map(guard).collect(),
            "result" => call.result = Some(Assignment { register: register(value), is_pair: false }),
            "address" => call.arguments[0] = Argument::Address(0, address()),
            "list" => call.arguments[0] = Argument::List(values().map(register).collect()),
            "launch" => call.arguments[0] = Argument::Launch64(0, value.parse().unwrap()),
            "register" => call.arguments[1] = Argument::Register(register(value)),
            "holds" => call.arguments[1] = Argument::Holds(values().map(guard).collect()),
            "predicates" => call.arguments[1] = Argument::Predicates,
            _ => panic!("{word} is no option of a call"),
        }
    }
    call
}

/// `f32:R2`, `f16:UR4:P0` or `f32:0x210`, whose magnitude must be below 100.
fn bound(text: &str) -> Bound {
    let parts = Vec::from_iter(text.split(':'));
    let in_bank = hex(parts[1]).map(|offset| Holder::Bank { bank: 0, offset: offset as u16 });
    Bound {
        holder: in_bank.unwrap_or_else(|| Holder::Register(register(parts[1]))),
        format: match parts[0] {
            "f16" => Format::F16,
            "bf16" => Format::Bf16,
            _ => Format::F32,
        },
        part: Part::Whole,
        limit: Limit::MagnitudeBelow(100.0),
        only_if: parts.get(2).map(|text| guard(text)),
    }
}

/// For the first access of `at`, if it can have one.
pub fn address_bound(at: &Instruction) -> Option<AddressBound> {
    let (access, only_if) = (*at.accesses().first()?, at.guard());
    let address = access.address.filter(|it| {
        (it.scale == 1 || access.space == Space::Shared)
            && only_if.is_none_or(|it| !it.predicate.is_uniform())
    })?;
    let limits = match access.space {
        Space::Shared if !address.is_wide => AddressLimits::Shared { start: 0x400, more: 0x100 },
        Space::Global if address.base?.is_pair && address.uniform.is_none() => AddressLimits::Launch([0, 1]),
        _ => return None,
    };
    Some(AddressBound { address, alignment: 4, only_if, limits })
}

fn read_plan(kernel: &Kernel, lines: &[Vec<&str>]) -> Plan {
    let mut plan = Plan { has_addresses: true, ..Plan::default() };
    let id = |place: &str| id_in(kernel, place);
    for line in lines {
        match line[..] {
            ["hand-written"] => {}
            ["strategy", "direct"] => plan.strategy = Strategy::Direct,
            ["strategy", "spill"] => plan.strategy = Strategy::Spill,
            ["count", what, ref offsets @ ..] => {
                let unit = if what.ends_with("warps") { Unit::Warps } else { Unit::Threads };
                let counting = Counting { unit, exclude_predicated_off: what.starts_with("unpredicated-") };
                plan.counted.extend(offsets.iter().map(|offset| (id(offset), counting)));
                if offsets.is_empty() {
                    plan.count_all(kernel, counting);
                }
            }
            ["profile", ref values @ ..] => {
                plan.profile = Some(values.iter().map(|value| value.parse().unwrap()).collect());
            }
            [side @ ("entry" | "before" | "after"), offset, probe, ref options @ ..] => {
                let side = match side {
                    "entry" => Side::Entry,
                    "before" => Side::Before,
                    _ => Side::After,
                };
                plan.probing.calls.push(with_options(call(id(offset), side, probe), kernel, options));
            }
            ["remove", offset] => plan.probing.removed.push(id(offset)),
            ["warp-end", probe] => _ = plan.at_warp_end(kernel, probe).unwrap(),
            ["fast-path", first, last, ref checks @ ..] => {
                let (first, last) = (id(first), id(last));
                let (bounds, tests): (Vec<&str>, _) = checks.iter().partition(|check| check.contains(':'));
                let tests = tests.into_iter().map(|probe| call(first, Side::Before, probe)).collect();
                let bounds = bounds.into_iter().map(bound).collect();
                plan.probing.fast_paths.push(FastPathRun {
                    first,
                    last,
                    bounds,
                    tests,
                    addresses: Vec::new(),
                });
            }
            ["address-bound", offset] => {
                let (first, last) = (id(offset), id(offset));
                let addresses = vec![address_bound(&kernel.instructions()[first]).unwrap()];
                plan.probing.launch_words = 2;
                plan.probing.fast_paths.push(FastPathRun { first, last, addresses, ..Default::default() });
            }
            _ => panic!("{line:?} is no line of a plan"),
        }
    }
    plan
}

/// The scheduling bits: the scoreboards to wait for, those for reading and writing, and the stall.
fn scheduling(word: u128) -> String {
    let field = |at: u32, width: u32| (word >> at) as u32 & ((1 << width) - 1);
    let digit = |number, is_set: bool| if is_set { char::from_digit(number, 10).unwrap() } else { '-' };
    let waits = String::from_iter((0..6).map(|number| digit(number, field(116 + number, 1) == 1)));
    let [read, written] = [113, 110].map(|at| digit(field(at, 3), field(at, 3) < 6));
    format!("{waits} r{read} w{written} {:2}{}", field(105, 4), if field(109, 1) == 0 { 'y' } else { ' ' })
}

/// nvdisasm's text, with the old offset of each original instruction and a `+` for each added one.
fn listing(kernel: &Kernel, new: &Rewritten) -> String {
    let printed = xtask::output(pinned("nvdisasm").arg("-c").arg(stored(&new.cubin).path())).unwrap();
    let printed = with_short_labels(&printed);
    let registers = Cubin::parse(&new.cubin).unwrap().kernels().unwrap()[0].registers;
    let mut text = format!("registers {} -> {registers}, stack {}\n", kernel.info().registers, new.stack);
    for (name, originals) in sections(kernel) {
        let old = HashMap::<_, _>::from_iter(originals.iter().map(|at| (new.offsets[at.id()], at.offset())));
        let body = printed.split("\t.section\t").find(|body| body.starts_with(&format!("{name},"))).unwrap();
        let words = new.cubin[section_range(&new.cubin, name)].as_chunks().0;
        let (mut lines, mut label) = (Vec::new(), "");
        for line in body.lines().map(str::trim) {
            if let Some((offset, code)) = line.strip_prefix("/*").and_then(|line| line.split_once("*/")) {
                let offset = u32::from_str_radix(offset, 16).unwrap();
                let origin = old.get(&offset).map_or("+".into(), |old| format!("{old:04x}"));
                let bits = scheduling(u128::from_le_bytes(words[offset as usize / Instruction::SIZE]));
                let code = Vec::from_iter(code.trim_end_matches(';').split_whitespace()).join(" ");
                lines.push(format!("{origin:4} {bits} {:5}{code}", std::mem::take(&mut label)));
            } else if line.starts_with('L') {
                label = line;
            }
        }
        // The padding is a branch to itself and then NOPs.
        lines.truncate(lines.iter().rposition(|line| !line.ends_with("NOP")).unwrap());
        writeln!(text, "{name}\n{}", lines.join("\n")).unwrap();
    }
    text
}

/// Renames the labels that instructions name to `L1`, `L2` and so on, in the order of the code.
fn with_short_labels(printed: &str) -> String {
    let code = Vec::from_iter(printed.lines().filter(|line| line.trim_start().starts_with("/*"))).concat();
    let words = |text| str::split_inclusive(text, |it: char| !(it.is_alphanumeric() || "._".contains(it)));
    let name = |word: &str| word[..word.len() - 1].to_owned();
    let defined =
        printed.lines().filter_map(|line| line.strip_suffix(':')).filter(|it| it.starts_with(".L_"));
    let used = Vec::from_iter(defined.filter(|label| words(&code).any(|word| name(word) == *label)));
    let shorten = |word: &str| match used.iter().position(|label| name(word) == *label) {
        Some(index) => format!("L{}{}", index + 1, &word[word.len() - 1..]),
        None => word.to_owned(),
    };
    words(printed).map(shorten).collect()
}

#[test]
fn rewritten_code_is_that_of_the_listings() {
    let (mut probes, mut cubins, mut stale, mut count) = (HashMap::new(), HashMap::new(), Vec::new(), 0);
    let files = fs::read_dir("tests/listings").unwrap().map(|entry| entry.unwrap().path());
    for path in files.filter(|path| path.extension().is_some_and(|it| it == "sass")) {
        let stored = fs::read_to_string(&path).unwrap();
        let head = stored.split(SEPARATOR).next().unwrap().trim_end();
        let lines = head.lines().filter(|line| !line.starts_with('#'));
        let lines = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split_whitespace())));
        let ["kernel", name, source, ref options @ ..] = lines[0][..] else {
            panic!("{path:?} has no kernel")
        };
        let names_one = options.iter().any(|option| option.starts_with("-arch="));
        let options = format!("{} -cubin {}", if names_one { "" } else { "-arch=sm_90" }, options.join(" "));
        let cubin = cubins.entry(format!("{source} {options}")).or_insert_with(|| {
            compile(&fs::read_to_string(Path::new("tests/listings").join(source)).unwrap(), &options)
        });
        let decode = |cubin: &[u8]| Kernel::decode(&Cubin::parse(cubin).unwrap(), name).unwrap();
        let cubin = &match lines.contains(&vec!["hand-written"]) {
            true => decode(cubin).as_if_hand_written(&Cubin::parse(cubin).unwrap()).unwrap(),
            false => cubin.clone(),
        };
        let kernel = decode(cubin);
        let probes =
            probes.entry(kernel.arch().number).or_insert_with(|| Probes::new(kernel.arch(), compile));
        let new = read_plan(&kernel, &lines[1..]).apply(cubin, &kernel, probes).expect(head);
        let current = format!("{head}{SEPARATOR}{}", listing(&kernel, &new));
        if std::env::var_os(UPDATE).is_some() {
            fs::write(&path, current).unwrap();
        } else if current != stored {
            stale.push(path);
        }
        count += 1;
    }
    assert!(count > 0);
    assert!(stale.is_empty(), "the code of {stale:#?} has changed: set {UPDATE}=1 and review the diff");
}
