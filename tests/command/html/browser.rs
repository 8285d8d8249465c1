//! Opens a page in a real Chromium, and uses it with real keys and a real mouse, through the DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{env, fs, io, thread};

use serde_json::{Value, json};

use crate::support::Desk;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --disable-extensions \
                     --disable-smooth-scrolling --force-prefers-reduced-motion --remote-debugging-pipe";

/// Chromium reads commands from descriptor 3 and answers on 4.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

const PATIENCE: Duration = Duration::from_secs(120);

/// What questions may use. `texts` has the text of each match, with a `|` between the cells of a row.
/// `alphas` has a canvas's opacity at points, each a share of the axis that starts `margin` pixels in, and a `y`.
const PRELUDE: &str = r#"
    const all = (selector) => [...document.querySelectorAll(selector)];
    const cells = (it) => it.matches("tr, .row, .opcode") ? [...it.children] : [it];
    const textOf = (it) => cells(it).map((cell) => cell.textContent).join("|");
    const texts = (selector) => all(selector).map(textOf);
    const find = (selector, text) => all(selector).find((it) => it.textContent.includes(text));
    const alphas = (selector, margin, points) => all(selector).flatMap((it) => {
        const { data } = it.getContext("2d").getImageData(0, 0, it.width, it.height);
        return points.map(([x, y]) => data[4 * (y * it.width + Math.round(margin + x * (it.width - margin))) + 3]);
    });
    const frame = () => new Promise(requestAnimationFrame);
    const until = async (holds) => { for (let left = 600; left && !holds(); left--) await frame(); return holds(); };
    await frame();
"#;

fn chromium() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut places = env::split_paths(&path).flat_map(|folder| names.map(|name| folder.join(name)));
    env::var_os("CHROMIUM").map(PathBuf::from).or_else(|| places.find(|place| place.is_file()))
}

/// Nothing may appear on its console.
pub struct Page {
    browser: Child,
    messages: Receiver<Value>,
    log: PathBuf,
    url: String,
    session: Option<Value>,
    calls: u64,
    has_loaded: bool,
}

impl Page {
    /// Without a browser it says that the test was skipped.
    pub fn open(desk: &Desk, file: &str) -> Option<Self> {
        let Some(chromium) = chromium() else {
            // Unlike `eprintln!`, this is not hidden when the test passes.
            let notice = b"skipped a browser test: no chromium on PATH, and CHROMIUM is not set\n";
            io::stderr().write_all(notice).unwrap();
            return None;
        };
        let (log, is_root) = (desk.path("chromium.log"), desk.path(file).metadata().unwrap().uid() == 0);
        let mut command = Command::new("sh");
        command.args(["-c", WITH_PIPES]).arg(chromium).args(FLAGS.split(' '));
        command.args(is_root.then_some("--no-sandbox")).arg("--no-startup-window");
        command.arg(format!("--user-data-dir={}", desk.path("profile").display()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap());
        let (mut browser, (sender, messages)) = (command.spawn().unwrap(), channel());
        let mut answers = BufReader::new(browser.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || answers.try_for_each(|it| sender.send(serde_json::from_slice(&it).ok()?).ok()));
        let url = format!("file://{}", desk.path(file).display());
        let mut page = Self { browser, messages, log, url, session: None, calls: 0, has_loaded: false };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attach = json!({"targetId": target, "flatten": true});
        page.session = Some(page.call("Target.attachToTarget", attach)["sessionId"].take());
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            page.call(method, json!({}));
        }
        page.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        page.resize(1280);
        page.load("Page.navigate", json!({"url": page.url}));
        Some(page)
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE);
        let message = message.unwrap_or_else(|why| panic!("{why}: {:?}", fs::read_to_string(&self.log)));
        match message["method"].as_str().unwrap_or_default() {
            "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded" => {
                panic!("{message:#}")
            }
            "Page.loadEventFired" => self.has_loaded = true,
            _ => {}
        }
        message
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        self.browser.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn load(&mut self, method: &str, parameters: Value) {
        self.has_loaded = false;
        self.call(method, parameters);
        while !self.has_loaded {
            self.receive();
        }
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    /// Does what a user does by editing the URL, or with Back.
    pub fn navigate(&mut self, script: &str) {
        self.ask(&format!("new Promise((done) => (addEventListener('popstate', () => done()), {script}))"));
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// The value of a JavaScript expression, once the next frame has begun.
    #[track_caller]
    pub fn ask(&mut self, question: &str) -> Value {
        let expression = format!("(async () => {{ {PRELUDE} return ({question}); }})()");
        let parameters = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{question}: {}", answer["result"]["description"]);
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, expected: &[&str]) {
        assert_eq!(self.ask(&format!("texts({})", json!(selector))), json!(expected), "{selector}");
    }

    #[track_caller]
    pub fn holds(&mut self, condition: &str) {
        assert_eq!(self.ask(&format!("until(() => {condition})")), true, "{condition}");
    }

    /// The names are those of `KeyboardEvent.key`, or `Space`. `Ctrl+` may come first.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (modifiers, key) = key.strip_prefix("Ctrl+").map_or((0, key), |key| (2, key));
            let (key, code, text) = match key {
                "Tab" => (key, 9, ""),
                "Enter" => (key, 13, "\r"),
                "Space" => (" ", 32, " "),
                "PageDown" => (key, 34, ""),
                "ArrowRight" => (key, 39, ""),
                "ArrowDown" => (key, 40, ""),
                "F5" => (key, 116, ""),
                _ => (key, 0, if modifiers == 0 { key } else { "" }),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text,
                                   "modifiers": modifiers});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    fn mouse(&mut self, kind: &str, [x, y]: [f64; 2], button: &str) {
        self.call(
            "Input.dispatchMouseEvent",
            json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}),
        );
    }

    pub fn hover(&mut self, point: [f64; 2]) {
        self.mouse("mouseMoved", point, "none");
    }

    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        for (kind, point) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            self.mouse(kind, point, "left");
        }
    }

    /// Scrolls to the first match that holds `text`, and gives its left, top, width and height.
    #[track_caller]
    fn bounds(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let measure = "(it) => (it.scrollIntoView({block: 'nearest'}), it.getBoundingClientRect())";
        let found = format!("[find({}, {})].map({measure})", json!(selector), json!(text));
        serde_json::from_value(
            self.ask(&format!("{found}.flatMap((it) => [it.x, it.y, it.width, it.height])")),
        )
        .unwrap()
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let [left, top, width, height] = self.bounds(selector, text);
        let point = [left + (width / 2.0).min(100.0), top + height / 2.0];
        self.drag(point, point);
    }

    /// The point at this `share` of the axis of a card's chart, which starts `margin` pixels in, and `y` pixels down.
    #[track_caller]
    pub fn on_chart(&mut self, card: &str, margin: f64, share: f64, y: f64) -> [f64; 2] {
        let [left, top, width, _] = self.bounds(&format!("{card} canvas"), "");
        [left + margin + share * (width - margin), top + y]
    }
}

impl Drop for Page {
    /// Chromium ends when its pipe is closed. It must have, before its folder can be removed.
    fn drop(&mut self) {
        drop(self.browser.stdin.take());
        if thread::panicking() {
            _ = self.browser.kill();
        }
        _ = self.browser.wait();
    }
}
