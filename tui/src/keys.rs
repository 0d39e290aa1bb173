//! What each key does.

use std::ops::ControlFlow;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::app::{App, Prompt};
use crate::screens::{Screen, TABS};

impl App {
    /// Breaks if the user wants to leave.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        use KeyCode::*;
        self.notice.clear();
        let code = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Char('c'), true) => return ControlFlow::Break(()),
            (Char('d' | 'f'), true) => PageDown,
            (Char('u' | 'b'), true) => PageUp,
            (Char('h'), true) => Backspace,
            (Char(_), true) => return ControlFlow::Continue(()),
            (code, _) => code,
        };
        if let Some((prompt, text)) = self.prompt.take() {
            self.type_into(prompt, text, code);
            return ControlFlow::Continue(());
        }
        let page = self.items_in_view.max(1).cast_signed();
        match code {
            Char('q') => return ControlFlow::Break(()),
            Char(digit @ '1'..='6') => self.go_to(TABS[digit as usize - '1' as usize].0),
            Tab => self.change_tab(1),
            BackTab => self.change_tab(-1),
            Down | Char('j') => self.move_cursor(1),
            Up | Char('k') => self.move_cursor(-1),
            PageDown | Char(' ') => self.move_cursor(page),
            PageUp => self.move_cursor(-page),
            Home | Char('g') => self.move_cursor(isize::MIN),
            End | Char('G') => self.move_cursor(isize::MAX),
            Left | Char('h') => self.move_sideways(-1),
            Right | Char('l') => self.move_sideways(1),
            Char('[') => self.change_sequence(-1),
            Char(']') => self.change_sequence(1),
            Enter => self.open_item(),
            Char('r') => self.prompt = Some((Prompt::Rank, String::new())),
            Char('/') => self.prompt = Some((Prompt::Search, String::new())),
            Char('n') => self.search(true),
            Char('N') => self.search(false),
            Char('?') if self.screen != Screen::Help => self.go_to(Screen::Help),
            Esc | Backspace | Char('?') => self.go_back(),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn type_into(&mut self, prompt: Prompt, mut text: String, code: KeyCode) {
        match (code, prompt) {
            (KeyCode::Esc, _) => return,
            (KeyCode::Enter | KeyCode::Backspace, _) if text.is_empty() => return,
            (KeyCode::Enter, Prompt::Rank) => return self.jump_to_rank(&text),
            (KeyCode::Enter, Prompt::Search) => {
                self.query = text.to_lowercase();
                return self.search(true);
            }
            (KeyCode::Backspace, _) => _ = text.pop(),
            (KeyCode::Char(character), _) if !character.is_control() => text.push(character),
            _ => {}
        }
        self.prompt = Some((prompt, text));
    }
}
