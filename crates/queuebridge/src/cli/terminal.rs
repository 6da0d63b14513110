//! Users' text stays text on a terminal, and long work shows its progress there.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Spells out the characters that move the cursor, start a terminal's command or reorder text. JSON reads the spelling
/// as the character.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The same for a text whose line breaks are ours.
pub fn inert_lines(text: &str) -> String {
    text.split('\n').map(inert).collect::<Vec<_>>().join("\n")
}

/// A bar on standard error that counts `what`, or without a total a spinner. It shows only on a terminal, and clears
/// itself when dropped.
pub fn progress(what: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{wide_bar} {human_pos}/{human_len} {prefix}, {eta} left {msg}",
        None => "{spinner} {human_pos} {prefix} {msg}",
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_prefix(what).with_finish(ProgressFinish::AndClear)
}
