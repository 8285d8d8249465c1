//! The page without a mouse.

use super::stored::{Run, SHORT_ADD, page, step};
use crate::support::Desk;

#[test]
fn tab_goes_from_row_to_row_and_the_browser_keeps_its_keys() {
    let desk = Desk::new();
    step(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.click("#kernels tbody tr", "MulFunctor");
    page.press("Tab");
    page.holds("document.activeElement === all('#kernels tbody tr')[1]");
    page.press("Space");
    page.shows("#kernel h2", &[SHORT_ADD]);

    page.ask("scrollTo(0, 0)");
    page.press("PageDown");
    page.holds("scrollY > 0");
    // A headless browser has no search bar to open. F5 is stopped here, after the page has had its turn.
    page.ask("window.dead = []");
    page.ask("addEventListener('keydown', (it) => (dead.push(it.defaultPrevented), it.preventDefault()))");
    page.press("Ctrl+f F5");
    assert_eq!(page.ask("dead.join()"), "false,false");
}

#[test]
fn ranges_further_rows_and_the_chart_open_by_key_and_keep_the_focus() {
    let desk = Desk::new();
    let names = Vec::from_iter((0..21).map(|number| format!("k{number}")));
    let mut run = Run::of("opcode_hist");
    for (number, name) in (0..).zip(&names) {
        run.within(["a > b", "c"][number % 2], &[]).counted(name, &[("FMUL", 100 - number as u64)]);
    }
    run.store(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.ask("all('#ranges .toggle')[0].focus()");
    page.press("Enter");
    page.shows("#ranges .name", &["a", "b", "c"]);
    page.shows(".filter", &[]);
    page.press("Tab Enter");
    page.shows(".filter b", &["a > b"]);
    page.press("Enter");

    page.ask("find('#kernels button', 'Show more').focus()");
    page.press("Enter Enter");
    page.shows("#kernel h2", &["k10"]);

    // Half of 21 launches are 5 to 15, and a quarter of those further on the middle one is 13.
    page.ask("all('#launches canvas')[0].focus()");
    page.press("+ ArrowRight Enter");
    page.shows("#caller h3", &["Chosen: launch 13"]);
}
