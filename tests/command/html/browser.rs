//! Opens a page in a real Chromium, and asks it questions.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use serde_json::Value;

use crate::support::{Desk, Outcome};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900 \
                     --enable-logging=stderr --dump-dom";

/// What the questions may use. `texts` has the text of each match, with a `|` between the cells of a row.
const PRELUDE: &str = r#"
    const all = (selector) => [...document.querySelectorAll(selector)];
    const cells = (it) => it.matches("tr, .row, .opcode") ? [...it.children] : [it];
    const texts = (selector) => all(selector).map((it) => cells(it).map((cell) => cell.textContent).join("|"));
    const click = (selector, text) => all(selector).find((it) => it.textContent.includes(text)).click();
    // Whatever waits for the next frame is done at once, since a dumped page may never get one.
    const settle = () => frames.splice(0).forEach((callback) => callback());
    settle();
"#;

fn chromium() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut places = env::split_paths(&path).flat_map(|folder| names.map(|name| folder.join(name)));
    env::var_os("CHROMIUM").map(PathBuf::from).or_else(|| places.find(|place| place.is_file()))
}

/// What the body of a function, `questions`, returns in the page. Nothing may appear on the console.
/// Without a browser it says that the test was skipped.
pub fn ask(desk: &Desk, page: &str, questions: &str) -> Option<Value> {
    let Some(chromium) = chromium() else {
        // Unlike `eprintln!`, this is not hidden when the test passes.
        let notice = b"skipped a browser test: no chromium on PATH, and CHROMIUM is not set\n";
        io::stderr().write_all(notice).unwrap();
        return None;
    };
    let frames = "<body><script>var frames = []; requestAnimationFrame = (it) => frames.push(it)</script>";
    let page = fs::read_to_string(desk.path(page)).unwrap().replacen("<body>", frames, 1);
    let answer = format!("JSON.stringify((() => {{ {PRELUDE} {questions} }})())");
    let script = format!("<script>document.body.textContent = {answer}; console.log('answered')</script>");
    desk.write("asked.html", page + &script);

    let is_root = fs::metadata(desk.path("asked.html")).unwrap().uid() == 0;
    let mut command = Command::new(chromium);
    command.args(FLAGS.split(' ')).args(is_root.then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", desk.path("profile").display()));
    let Outcome { out, err, .. } = Outcome::of(command.arg(desk.path("asked.html")));
    let console = Vec::from_iter(err.lines().filter(|line| line.contains(":CONSOLE")));
    assert!(matches!(console[..], [only] if only.contains("\"answered\"")), "{console:#?} in {err}");
    let body = out.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).expect(&out).0;
    Some(
        serde_json::from_str(&body.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
            .expect(body),
    )
}
