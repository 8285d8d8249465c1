//! Damaged files, and files that are put together here from the bytes that `docs/traces.md` gives.

use gpuinst_results::Error;
use xxhash_rust::xxh3::xxh3_64;

use crate::sample::{self, Chance, VERSION_1, event, read_bytes, row};

const SIGNATURE_BYTES: usize = 16;

fn framed(kind: u32, stored: &[u8], content_bytes: usize) -> Vec<u8> {
    let mut chunk = [kind, stored.len() as u32, content_bytes as u32].map(u32::to_le_bytes).concat();
    chunk.extend(xxh3_64(stored).to_le_bytes());
    chunk.extend((xxh3_64(&chunk) as u32).to_le_bytes());
    [&chunk, stored].concat()
}

fn chunk(kind: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    framed(kind, content.as_ref(), content.as_ref().len())
}

/// The offset, kind and content of each chunk of the sample.
fn chunks() -> Vec<(usize, u32, Vec<u8>)> {
    let (mut chunks, mut at) = (Vec::new(), SIGNATURE_BYTES);
    while at < VERSION_1.len() {
        let [kind, stored, content] =
            [0, 4, 8].map(|n| u32::from_le_bytes(*VERSION_1[at + n..].first_chunk().unwrap()));
        let bytes = &VERSION_1[at + 24..][..stored as usize];
        chunks.push((
            at,
            kind,
            if stored == content { bytes.into() } else { zstd::decode_all(bytes).unwrap() },
        ));
        at += 24 + bytes.len();
    }
    chunks
}

/// The sample up to its first events, and then `more`. Launches 3 and 4 have started.
fn with(more: &[u8]) -> Vec<u8> {
    [&VERSION_1[..chunks()[5].0], more].concat()
}

#[test]
fn every_flipped_byte_is_an_error_at_its_chunk() {
    let chunks = chunks();
    for (at, flip) in (0..VERSION_1.len()).flat_map(|at| [(at, 1), (at, 0xff)]) {
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= flip;
        match (read_bytes(&bytes).unwrap_err(), chunks.iter().rfind(|chunk| chunk.0 <= at)) {
            (Error::ForeignTrace(_) | Error::Newer { .. }, None) => {}
            (Error::DamagedTrace { offset, .. }, Some(chunk)) => assert_eq!(offset, chunk.0 as u64),
            (other, _) => panic!("byte {at}: {other}"),
        }
    }
}

#[test]
fn the_documented_example_has_its_events() {
    let counts = [3, 3, 0, 0];
    let words = [0x00, 0x00, 0x02, 0x80, 0x80, 0x80];
    let details: [&[u8]; 3] =
        [&[0x59, 0x00, 13, 8, 0, 0x80, 0x40], &[0x5a, 1, 13, 8, 0, 0x80, 0x40], &[0x41, 4, 0x80, 0x04]];
    let content = [&counts[..], &words, &details.concat()].concat();
    let events = [(0, 0, 0x1000), (0, 1, 0x2000), (2, 0, 0x1100)];
    let events =
        events.map(|(block, site, base)| format!("3 {:?}", event(block, 0, site, u32::MAX, row(base, 4))));
    assert_eq!(read_bytes(&with(&chunk(4, content))).unwrap().0[4..], events);
}

#[test]
fn chunks_that_make_no_sense_are_named() {
    let events = |counts: [u8; 4], rest: &[u8]| chunk(4, [&counts, rest].concat());
    let one = |rest| events([3, 1, 0, 0], rest);
    let launch = |launch| chunk(3, serde_json::to_vec(&launch).unwrap());
    let ending = chunk(5, r#"{"launch":3,"events":0,"dropped":0}"#);
    let cases = [
        (chunk(8, ""), "version 1 has no chunks of kind 8"),
        (chunk(1, "{}"), "a second header"),
        (chunk(2, &chunks()[2].2), "kernel 7 is introduced twice"),
        (chunk(6, r#"{"address":1}"#), "missing field `bytes`"),
        (launch(sample::launch(3)), "launch 3 starts twice"),
        (launch(gpuinst_results::trace::Launch::default()), "kernel 0 was not introduced"),
        (ending.repeat(2), "launch 3 has not started, or has ended"),
        (framed(4, b"zstd?", 1 << 30), "the limit is 16 MiB"),
        (framed(4, b"zstd?", 99), "does not decompress"),
        (framed(4, &zstd::bulk::compress(b"abc", 1).unwrap(), 99), "shorter than its head says"),
        (events([9, 1, 0, 0], &[0, 0x80, 0x11, 0, 1]), "launch 9 has not started"),
        (events([3, 0, 0, 0], &[]), "has none"),
        (events([3, 100, 0, 0], &[0; 9]), "need more bytes than it has"),
        (one(&[0, 0]), "names no block"),
        (one(&[1, 0x80, 0x11, 0, 1]), "wrong slot"),
        (one(&[0, 0x80, 0x01, 0]), "has no form"),
        (one(&[6, 0x80, 0x11, 0x80, 0x20, 1]), "launch 3 has no block 2048"),
        (one(&[0, 0x80, 0x13, 0, 3, 1]), "kernel 7 has no site 3"),
        (one(&[0, 0x80, 0x11, 0, 14, 0, 0]), "no values of form 14"),
        (one(&[0, 0x80, 0x19, 0, 2]), "more lanes than there are values"),
        (one(&[0, 0x80, 0x11, 0, 1, 0]), "more bytes than its events need"),
        (one(&[0, 0x80, 0x11, 0, 4, 0, 0, 0, 1, 6, 4]), "a tensor has rank 6"),
        (one(&[0, 0x80, 0x11, 0, 4, 0x80, 0x80, 0x80, 0x10, 0, 0, 0]), "a copy has 33554432 bytes"),
        (one(&[0, 0x80, 0x01, 0xff, 0xff, 0xff, 0xff, 0x1f]), "too large for its field"),
    ];
    for (bytes, expected) in cases {
        let problem = read_bytes(&with(&bytes)).unwrap_err().to_string();
        assert!(
            problem.contains("is damaged at byte") && problem.contains(expected),
            "{expected}: {problem}"
        );
    }
}

#[test]
fn unknown_fields_are_ignored() {
    let (lines, _) = read_bytes(&with(&chunk(6, r#"{"address":1,"later":[],"bytes":2}"#))).unwrap();
    assert_eq!(lines[4..], ["Upload { address: 1, bytes: 2 }"]);
}

#[test]
fn garbled_events_with_good_checksums_never_panic() {
    let (chunks, mut chance, mut refused) = (chunks(), Chance(2), 0);
    for _ in 0..3000 {
        let mut content = chunks[5 + chance.below(3) as usize].2.clone();
        for _ in 0..=chance.below(3) {
            let at = chance.below(content.len() as u64) as usize;
            content[at] = chance.extreme() as u8;
        }
        match read_bytes(&with(&chunk(4, content))) {
            Ok(_) => {}
            Err(Error::DamagedTrace { .. }) => refused += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!((1000..3000).contains(&refused), "{refused}");
}
