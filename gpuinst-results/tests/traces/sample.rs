//! A small trace, both as a version-1 file and as the values that it holds, and ways to read any.

use std::fs;
use std::path::Path;

use gpuinst_results::trace::{self, AccessKind, Copy, Cut, Encoder, Ending, Event, Item, Kernel, Launch};
use gpuinst_results::trace::{Pattern, Site, Space, Subject, Tensor, Upload, Values, Writer};
use gpuinst_results::{Error, Header, record};

/// Every later version must read this file, so it never changes.
pub const VERSION_1: &[u8] = include_bytes!("version1.bin");

pub const TILE: Copy = Copy {
    address: 0x7f00_0000_0000,
    bytes: 128,
    barrier: 0x408,
    multicast: 3,
    tensor: Some(Tensor {
        rank: 2,
        element_bytes: 4,
        is_im2col: false,
        sizes: [10, 3, 0, 0, 0],
        strides: [4, 48, 0, 0, 0],
        corner: [4, -1, 0, 0, 0],
        tile: [8, 4, 0, 0, 0],
        steps: [1, 1, 0, 0, 0],
    }),
};

pub const fn event(block: u32, warp: u8, site: u32, mask: u32, values: Values) -> Event {
    Event { block, warp, site, mask, values }
}

pub const fn row(base: u64, stride: i32) -> Values<'static> {
    Values::Regular(Pattern { base, stride, row_shift: 5, row_stride: 0 })
}

const FORMS: [Event; 6] = [
    event(0, 0, 0, u32::MAX, Values::None),
    event(
        5,
        1,
        1,
        0xffff,
        Values::Regular(Pattern { base: 0x1000, stride: -4, row_shift: 3, row_stride: 512 }),
    ),
    event(5, 1, 1, 0b1011, Values::Offsets { base: 0x7f00_0000_1000, offsets: &[0, -64, 1 << 30] }),
    event(2047, 31, 2, 0x8000_0001, Values::Each(&[u64::MAX, 7])),
    event(1, 0, 1, 1, Values::Copy(&TILE)),
    event(1, 0, 0, 0, Values::None),
];

/// Enough warps for both rules of prediction and for compression.
fn vector_events() -> impl Iterator<Item = Event<'static>> {
    (0..240).map(|n| {
        let (block, warp, site) = (n / 4 * 8, n / 2 % 2, n % 2);
        event(
            block,
            warp as u8,
            site,
            u32::MAX,
            row((0x10_0000 * (site + 1) + 256 * block + 128 * warp).into(), 4),
        )
    })
}

pub fn header() -> Header {
    record!(Header { tool: "mem_trace".into(), host: "node".into(), pid: 41 })
}

pub fn kernel() -> Kernel {
    let load = Subject::Access {
        operand: 0,
        space: Space::Global,
        is_generic: true,
        kind: AccessKind::Load,
        bytes: 4,
    };
    let register = Subject::Register { name: "R4".into(), is_after: true, text: Some("MOV R4, R5".into()) };
    record!(Kernel {
        id: 7,
        name: "fill(int*)".into(),
        mangled: "_Z4fillPi".into(),
        architecture: 90,
        registers: 12,
        shared_bytes: 64,
        sites: vec![
            Site::new(0, "LDC", Subject::Block { number: 0 }),
            record!(Site { source: Some(("fill.cu".into(), 3)), ..Site::new(0x70, "LD.E", load) }),
            record!(Site { callee: Some("helper()".into()), ..Site::new(0x100, "MOV", register) }),
        ],
    })
}

pub fn launch(number: u64) -> Launch {
    record!(Launch {
        number,
        kernel: 7,
        device: 1,
        context: 2,
        stream: 3,
        grid: [512, 2, 2],
        block: [1024, 1, 1],
        shared_bytes: 8,
    })
}

fn upload() -> Upload {
    record!(Upload { address: 0x7f00_0000_0000, bytes: 4096 })
}

fn ending() -> Ending {
    record!(Ending { launch: 3, events: 6, dropped: 2, problem: Some("a fault".into()) })
}

/// Two launches whose chunks interleave. The second never ends. Gives the file's size after each step.
pub fn write(folder: &Path) -> Vec<u64> {
    let (mut writer, mut encoder) = (Writer::create(folder, &header()).unwrap(), Encoder::default());
    let mut events = |writer: &mut Writer, launch, events: &mut dyn Iterator<Item = Event>| {
        encoder.reset(launch);
        events.for_each(|event| encoder.push(&event));
        writer.events(encoder.finish()).unwrap();
    };
    let step = |step| {
        match step {
            0 => {}
            1 => writer.upload(&upload()),
            2 => writer.kernel(&kernel()),
            3 => writer.launch(&launch(3)),
            4 => writer.launch(&launch(4)),
            5 => events(&mut writer, 3, &mut FORMS[..2].iter().copied()),
            6 => events(&mut writer, 4, &mut vector_events()),
            7 => events(&mut writer, 3, &mut FORMS[2..].iter().copied()),
            8 => writer.ending(&ending()),
            _ => writer.finish(),
        }
        writer.flush().unwrap();
        fs::metadata(folder.join("trace.bin")).unwrap().len()
    };
    (0..10).map(step).collect()
}

/// What each step of [`write`] adds, as [`read`] gives it.
pub fn steps() -> [Vec<String>; 10] {
    let started = |number| vec![format!("{:?} {:?}", launch(number), kernel())];
    let of =
        |launch: u64, events: &[Event]| events.iter().map(|event| format!("{launch} {event:?}")).collect();
    [
        vec![format!("{:?}", header())],
        vec![format!("{:?}", upload())],
        vec![],
        started(3),
        started(4),
        of(3, &FORMS[..2]),
        of(4, &Vec::from_iter(vector_events())),
        of(3, &FORMS[2..]),
        vec![format!("3 {:?}", ending())],
        vec![],
    ]
}

/// A line for the header, and for each item and event, of the one trace at `path`.
pub fn read(path: &Path) -> Result<(Vec<String>, Option<Cut>), Error> {
    let mut reader = trace::open(path)?[0].read()?;
    let mut lines = vec![format!("{:?}", reader.header())];
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Launch { launch, kernel } => lines.push(format!("{launch:?} {kernel:?}")),
            Item::Events { launch, events, .. } => {
                lines.extend(events.map(|event| format!("{} {event:?}", launch.number)));
            }
            Item::Ending { launch, ending, .. } => lines.push(format!("{} {ending:?}", launch.number)),
            Item::Upload(upload) => lines.push(format!("{upload:?}")),
            _ => panic!("no writer stores {item:?}"),
        }
    }
    Ok((lines, reader.cut()))
}

pub fn read_bytes(bytes: &[u8]) -> Result<(Vec<String>, Option<Cut>), Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read(file.path())
}

/// SplitMix64.
pub struct Chance(pub u64);

impl Chance {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.bits() % limit
    }

    /// Often at the edge of 32 or 64 bits, with or without a sign.
    pub fn extreme(&mut self) -> u64 {
        let edge = [0, 1 << 31, 1 << 32, 1 << 63, self.bits(), self.bits() >> 40][self.below(6) as usize];
        edge.wrapping_sub(self.below(2))
    }
}
