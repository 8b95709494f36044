//! The page. It only presents: the engine is in the workers' modules, not in this one.

mod browser;
mod panels;
mod shell;
mod state;
mod widgets;

fn main() {
    console_error_panic_hook::set_once();
    leptos::mount::mount_to_body(shell::Shell);
}
