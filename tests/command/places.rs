//! The options with which the trace tools choose their places, against nvdisasm's listing.

use std::sync::LazyLock;

use crate::support::{Desk, Outcome};

/// A place in `collatz`: the number of its block, its source line, its offset and its opcode.
type Place = (u32, u32, u32, String);
type IsChosen<'a> = &'a dyn Fn(&Place) -> bool;

static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
    let (mut block, mut line, mut places) = (0, 0, Vec::new());
    for text in Desk::with_cubin().printed("inspect control.cubin --kernel collatz").lines().map(str::trim) {
        if let Some(number) = text.strip_prefix("block ") {
            block = number.parse().unwrap();
        } else if text.starts_with("// ") {
            line = text.rsplit(':').next().unwrap().parse().unwrap();
        } else if let Some((offset, rest)) = text.strip_prefix("/*").and_then(|text| text.split_once("*/")) {
            let opcode = rest.split_whitespace().find(|word| !word.starts_with('@')).unwrap();
            places.push((block, line, u32::from_str_radix(offset, 16).unwrap(), opcode.into()));
        }
    }
    places
});

fn calls(desk: &Desk, options: &str) -> usize {
    let listing = desk.printed(&format!("inspect control.cubin --kernel collatz --tool {options}"));
    let count =
        listing.split_once("calls to probes: ").map_or("0", |(_, rest)| rest.split(',').next().unwrap());
    count.parse().unwrap()
}

#[test]
fn at_chooses_instructions_and_their_blocks() {
    let (desk, line) =
        (Desk::with_cubin(), PLACES.iter().find(|place| place.3.starts_with("STG")).unwrap().1);
    let choices: [(String, IsChosen); 10] = [
        ("all".into(), &|_| true),
        ("0,2..=3".into(), &|place| [0, 2, 3].contains(&place.0)),
        ("0x20,0x100..0x140".into(), &|place| place.2 == 0x20 || (0x100..0x140).contains(&place.2)),
        (format!("control.cu:{line}"), &|place| place.1 == line),
        (format!(":..{line}"), &|place| place.1 < line),
        (format!("trol.cu:{line}"), &|_| false),
        ("imad,ST".into(), &|place| place.3.starts_with("IMAD")),
        ("-IMAD.MOV,-0".into(), &|place| !place.3.starts_with("IMAD.MOV") && place.0 != 0),
        ("coll@1,saxpy@".into(), &|place| place.0 == 1),
        ("collatz@,-EXIT".into(), &|place| place.3 != "EXIT"),
    ];
    for (at, is_chosen) in choices {
        let mut blocks: Vec<u32> =
            PLACES.iter().filter(|place| is_chosen(place)).map(|place| place.0).collect();
        let options = format!("reg_trace --set when=before --set registers=R0 --set at={at}");
        assert_eq!(calls(&desk, &options), blocks.len(), "{at}");
        blocks.dedup();
        assert_eq!(calls(&desk, &format!("bb_trace --set at={at}")), blocks.len(), "{at}");
    }
}

#[test]
fn spaces_choose_accesses() {
    let desk = Desk::with_cubin();
    let count = |starts: &[&str]| {
        PLACES.iter().filter(|it| starts.iter().any(|start| it.3.starts_with(start))).count()
    };
    assert_eq!(calls(&desk, "mem_trace"), count(&["LDG", "STG"]));
    assert_eq!(calls(&desk, "mem_trace --set spaces=Constant,shared"), count(&["LDC", "ULDC"]));
}

#[test]
fn a_bad_option_is_refused_before_the_program_starts() {
    let desk = Desk::new();
    for (options, cause) in [
        ("bb_trace --set at=3-7", "as in 3..7,0x1a0"),
        ("bb_trace --set at=0x1a4", "no instruction starts at 0x1a4"),
        ("bb_trace --set at=control.cu", "has no `:LINE`"),
        ("bb_trace --set at=1,", "not a whole number"),
        ("mem_trace --set spaces=texture", "choose from global, shared, local, constant"),
        ("mem_trace --set blocks=4..4", "holds nothing"),
        ("mem_trace --set buffer=1K", "from 8K to 1G"),
        ("mem_trace --set when_full=skip", "choose from wait, drop"),
        ("reg_trace --set registers=R4,RZ", "\"RZ\" is no register"),
        ("reg_trace --set when=never", "choose from before"),
    ] {
        let out = Outcome::of(&mut desk.gpuinst(&format!("run {options} -- echo ran")))
            .ends_with_one_line(2, cause);
        assert_eq!(out, "");
    }
}
