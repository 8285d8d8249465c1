//! Lists the public API of the libraries in `public-api/`, so that no change to it goes unseen.
//!
//! The listing is read from rustdoc's pages. Unlike its JSON they are made by stable Rust, and they show
//! the items that one crate re-exports from another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xtask::workspace_root;

use crate::{cargo, show, target_folder};

const CRATES: [&str; 4] = ["gpuinst_build", "gpuinst_core", "gpuinst_results", "gpuinst_sass"];

/// Declares each as a `Regex`.
macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("it is valid"));)*
    };
}

patterns! {
    ITEM = r#"<li><a href="([^"]+\.[^"]+\.html)">([^<]+)</a>"#;
    PART = r#"(?s)<pre class="rust item-decl">(.*?)</pre>|<h([34]) class="code-header">(.*?)</h[34]>|<h2 id="([^"]*)" class="[^"]*section-header"#;
    MARKUP = r"(?s)<summary.*?</summary>|<[^>]*>";
    // What the compiler implements and no stable program can name.
    UNSTABLE = r"\b(StructuralPartialEq|TrivialClone) for";
    THREADS = r"\b(Send|Sync) for";
}

/// Writes the listings anew.
pub fn refresh() -> Result<()> {
    fs::create_dir_all(folder())?;
    write_into(&folder())
}

/// Fails if rustdoc has a warning, or if the listings are not those of the code.
pub fn check() -> Result<()> {
    let now = tempfile::tempdir()?;
    write_into(now.path())?;
    show(Command::new("diff").arg("-ru").arg(folder()).arg(now.path()))
        .context("the public API has changed as above; if that is meant, run `cargo xtask api`")
}

fn folder() -> PathBuf {
    workspace_root().join("public-api")
}

fn write_into(folder: &Path) -> Result<()> {
    show(cargo(&["doc", "--workspace", "--no-deps", "--lib"]).env("RUSTDOCFLAGS", "-D warnings"))?;
    for name in CRATES {
        let pages = target_folder()?.join("doc").join(name);
        let read =
            |page: &str| fs::read_to_string(pages.join(page)).with_context(|| format!("no {page} of {name}"));
        let (index, mut items) = (read("all.html")?, Vec::new());
        for found in ITEM.captures_iter(&index) {
            let lines =
                item(&read(&found[1])?).with_context(|| format!("cannot list {name}::{}", &found[2]))?;
            items.push(format!("# {name}::{}\n{lines}", &found[2]));
        }
        ensure!(!items.is_empty(), "rustdoc lists no item of {name}");
        items.sort();
        fs::write(folder.join(format!("{name}.txt")), items.join("\n"))?;
    }
    Ok(())
}

/// An item's declaration, its own methods, and the traits that it implements.
fn item(page: &str) -> Result<String> {
    let (mut lines, mut section) = (Vec::new(), "");
    for part in PART.captures_iter(page) {
        if let Some(declaration) = part.get(1) {
            // A second one is that of the type which an alias stands for.
            if !lines.is_empty() {
                break;
            }
            lines.extend(
                text(declaration.as_str()).lines().filter(|line| !line.trim().is_empty()).map(String::from),
            );
        } else if let Some(heading) = part.get(4) {
            section = heading.as_str();
        } else {
            let (is_member, line) = (&part[2] == "4", one_line(&text(&part[3])));
            let is_listed = match section {
                "implementations" => true,
                "trait-implementations" | "implementors" | "foreign-impls" if is_member => {
                    line.starts_with("type ")
                }
                "trait-implementations" | "implementors" | "foreign-impls" => !UNSTABLE.is_match(&line),
                "synthetic-implementations" => THREADS.is_match(&line),
                _ => false,
            };
            lines.extend(is_listed.then(|| if is_member { format!("    {line}") } else { line }));
        }
    }
    ensure!(!lines.is_empty(), "its page has no declaration in a form that is known here");
    Ok(lines.join("\n") + "\n")
}

fn text(html: &str) -> String {
    let html = html.replace("<div class=\"where\">", " ").replace("</div>", "\n");
    let plain = MARKUP.replace_all(&html, "").replace(" ⓘ", "");
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
    entities.iter().fold(plain, |text, (entity, character)| text.replace(entity, character))
}

fn one_line(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    line.replace("( ", "(").replace(", )", ")").trim_end_matches(',').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_listed_with_what_its_users_can_rely_on_and_nothing_else() {
        let source = "
            #[derive(PartialEq)]
            #[non_exhaustive]
            pub struct Cell<T> { pub value: T, secret: *const u8 }
            impl<T> Cell<T> {
                /// Its documentation is no part of the listing.
                pub fn set<Anything>(&mut self, first_of_the_values: T, second_of_the_values: Anything) where T: Copy {}
                #[doc(hidden)]
                pub fn hidden() {}
                fn private() {}
            }";
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("mine.rs"), source).unwrap();
        xtask::output(Command::new("rustdoc").arg("mine.rs").current_dir(&folder)).unwrap();
        let page = fs::read_to_string(folder.path().join("doc/mine/struct.Cell.html")).unwrap();
        let expected = "\
#[non_exhaustive]
pub struct Cell<T> {
    pub value: T,
    /* private fields */
}
impl<T> Cell<T>
    pub fn set<Anything>(&mut self, first_of_the_values: T, second_of_the_values: Anything) where T: Copy
impl<T: PartialEq> PartialEq for Cell<T>
impl<T> !Send for Cell<T>
impl<T> !Sync for Cell<T>
";
        assert_eq!(item(&page).unwrap(), expected);
    }
}
