//! Traces for the command to read.

use std::fs;

use gpuinst_results::trace::{
    AccessKind, Copy, Encoder, Ending, Event, Kernel, Launch, Pattern, Site, Space, Subject, Tensor, Upload,
    Values, Writer,
};
use gpuinst_results::{Header, Unit, record};

use crate::support::Desk;

/// The trace of one process in the desk's folder `results`.
pub struct Tracer {
    pub writer: Writer,
    encoder: Encoder,
}

impl Tracer {
    pub fn new(desk: &Desk, process: &str, kernels: &[Kernel]) -> Self {
        let folder = desk.path("results").join(process);
        fs::create_dir_all(&folder).unwrap();
        let header = record!(Header {
            tool: "mem_trace".into(),
            gpuinst: "0.1.0".into(),
            engine: "native".into(),
            command: vec!["./app".into()],
            host: "node".into(),
            pid: 41,
            rank: None,
            unit: Unit::Warps,
            exclude_predicated_off: false,
        });
        let mut writer = Writer::create(&folder, &header).unwrap();
        kernels.iter().for_each(|kernel| writer.kernel(kernel));
        Self { writer, encoder: Encoder::default() }
    }

    pub fn start(&mut self, number: u64, kernel: u32) {
        let (grid, block) = ([4, 3, 2], [64, 2, 1]);
        self.writer.launch(&record!(Launch {
            number,
            kernel,
            device: 1,
            context: 2,
            stream: 7,
            grid,
            block,
            shared_bytes: 24,
        }));
    }

    pub fn events<'a>(&mut self, launch: u64, events: impl IntoIterator<Item = Event<'a>>) {
        self.encoder.reset(launch);
        for event in events {
            if self.encoder.is_full() {
                self.writer.events(self.encoder.finish()).unwrap();
            }
            self.encoder.push(&event);
        }
        self.writer.events(self.encoder.finish()).unwrap();
    }

    pub fn end(&mut self, launch: u64, events: u64) {
        self.writer.ending(&record!(Ending { launch, events }));
    }

    pub fn close(mut self) {
        self.writer.finish();
        self.writer.flush().unwrap();
    }
}

pub fn kernel(id: u32, name: &str, mangled: &str, sites: Vec<Site>) -> Kernel {
    record!(Kernel {
        id,
        name: name.into(),
        mangled: mangled.into(),
        architecture: 90,
        registers: 16,
        shared_bytes: 1000,
        sites,
    })
}

pub fn access(space: Space, kind: AccessKind, bytes: u32) -> Subject {
    Subject::Access { operand: 0, space, is_generic: false, kind, bytes }
}

pub fn register(name: &str, is_after: bool, text: Option<&str>) -> Subject {
    Subject::Register { name: name.into(), is_after, text: text.map(Into::into) }
}

pub fn event(block: u32, warp: u8, site: u32, mask: u32, values: Values) -> Event {
    Event { block, warp, site, mask, values }
}

pub fn strided(base: u64, stride: i32) -> Values<'static> {
    Values::Regular(Pattern { base, stride, row_shift: 5, row_stride: 0 })
}

/// Its sites are a load, a generic store in a callee, a tensor copy, a block and a register.
pub fn scale() -> Kernel {
    let load = Site::new(0x10, "LDG.E", access(Space::Global, AccessKind::Load, 4));
    let generic = Subject::Access {
        operand: 1,
        space: Space::Shared,
        is_generic: true,
        kind: AccessKind::Store,
        bytes: 8,
    };
    let sites = vec![
        record!(Site { source: Some(("=a.cu".into(), 12)), ..load }),
        record!(Site { callee: Some("put(\"a\", int)".into()), ..Site::new(0x20, "ST.E.64", generic) }),
        Site::new(0x30, "UTMALDG.2D", access(Space::Global, AccessKind::Load, 0)),
        Site::new(0x40, "MOV", Subject::Block { number: 5 }),
        Site::new(0x50, "IADD3", register("R4", true, Some("@P0 IADD3 R4, R4, 0x1, RZ ;"))),
    ];
    kernel(0, "scale(float*, int)", "_Z5scalePfi", sites)
}

/// `results/node-41` has an upload, and then two launches at once: 3 of `scale`, with an event for each
/// site, and 5 of `fill`, with one event.
pub fn sample() -> Desk {
    let desk = Desk::new();
    let store = Site::new(0x70, "STG.E", access(Space::Global, AccessKind::Store, 4));
    let mut tracer =
        Tracer::new(&desk, "node-41", &[scale(), kernel(1, "fill(int*)", "_Z4fillPi", vec![store])]);
    // Of its 8 columns from -2, 6 are inside, and of its 4 rows from 47, 3.
    let tensor = Tensor {
        rank: 2,
        element_bytes: 2,
        is_im2col: false,
        sizes: [100, 50, 0, 0, 0],
        strides: [2, 256, 0, 0, 0],
        corner: [-2, 47, 0, 0, 0],
        tile: [8, 4, 0, 0, 0],
        steps: [1, 1, 0, 0, 0],
    };
    let copy = Copy { address: 0x9000, bytes: 64, barrier: 1024, multicast: 3, tensor: Some(tensor) };
    tracer.writer.upload(&record!(Upload { address: 0x7f00_0000_0000, bytes: 4096 }));
    tracer.start(3, 0);
    tracer.start(5, 1);
    tracer.events(3, [event(23, 3, 0, 0b101, strided(0xffff_ffff_ffff_ff00, 4))]);
    tracer.events(5, [event(0, 0, 0, 1 << 31, Values::Each(&[0x7f00_0000_0010]))]);
    tracer.events(
        3,
        [
            event(6, 1, 1, 0b110, Values::Offsets { base: 0x100, offsets: &[-8, 16] }),
            event(13, 0, 2, 1, Values::Copy(&copy)),
            event(0, 2, 3, u32::MAX, Values::None),
            event(0, 2, 4, 0b11, Values::Each(&[0, 0xdead_beef])),
        ],
    );
    tracer.end(5, 1);
    tracer.end(3, 5);
    tracer.close();
    desk
}
