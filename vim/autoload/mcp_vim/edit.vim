" The methods that change something.
" Invariant: a change to text is one undo step of its own, and only `save` and `ex` write a file.

let s:cpoptions = &cpoptions
set cpoptions&vim

function! mcp_vim#edit#open(path) abort
  call mcp_vim#buffer#need_plain_file(a:path)
  let l:buffer = bufadd(a:path)
  if l:buffer == 0
    throw 'rpc/cannot_add_buffer'
  endif
  call mcp_vim#buffer#load(l:buffer)
  call setbufvar(l:buffer, '&buflisted', 1)
  return extend(s:facts(l:buffer), {'filename': mcp_vim#buffer#names(l:buffer)[0],
        \ 'line_count': mcp_vim#buffer#line_count(l:buffer)})
endfunction

" Each of `edits` is [first line, number of lines that go, lines that come]. They are in order.
function! mcp_vim#edit#replace_lines(buffer, edits, tick) abort
  call s:change(a:buffer, a:tick, {-> map(reverse(copy(a:edits)), {_, edit -> call('s:replace', edit)})})
  return {'changedtick': mcp_vim#buffer#tick(a:buffer)}
endfunction

function! s:replace(first, count, lines) abort
  " Lines that are overwritten keep their marks.
  let l:shared = min([a:count, len(a:lines)])
  if l:shared > 0
    call setline(a:first, a:lines[: l:shared - 1])
  endif
  if len(a:lines) > l:shared
    call append(a:first + l:shared - 1, a:lines[l:shared :])
  elseif a:count > l:shared
    silent call deletebufline('%', a:first + l:shared, a:first + a:count - 1)
  endif
endfunction

function! mcp_vim#edit#substitute(buffer, range, pattern, replacement, flags, tick) abort
  call mcp_vim#buffer#load(a:buffer)
  call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  let [l:first, l:last] = mcp_vim#range#lines(a:buffer, a:range, 0)
  call mcp_vim#buffer#inside(a:buffer, {-> mcp_vim#search#rehearse(a:pattern, l:first, l:last, a:flags)})
  " With a delimiter that the replacement lacks, nothing in it can end the command.
  let l:delimiter = get(filter(map(range(1, 8), 'nr2char(v:val)'), 'stridx(a:replacement, v:val) < 0'), 0, '')
  if empty(l:delimiter)
    throw 'rpc/bad_replacement: it has too many different control characters; use apply-diff'
  endif
  " Under the flag / of 'cpoptions', a lone % is the user's last replacement, which may be an expression.
  let l:replacement = a:replacement ==# '%' ? '\%' : a:replacement
  let l:command = l:first . ',' . l:last . join(['substitute', '', l:replacement, a:flags], l:delimiter)
  let l:output = s:change(a:buffer, a:tick, {-> s:run_with_pattern(a:pattern, l:command)})
  let l:tick = mcp_vim#buffer#tick(a:buffer)
  let l:result = {'changedtick': l:tick, 'changed': l:tick != a:tick}
  return a:flags =~# '[np#l]' ? extend(l:result, {'output': trim(l:output, "\n")}) : l:result
endfunction

" In the command itself, a pattern with an open [ would swallow the delimiter.
function! s:run_with_pattern(pattern, command) abort
  let [l:search, l:forward, l:folds] = [@/, v:searchforward, &l:foldenable]
  try
    let @/ = a:pattern
    " A range grows to take in closed folds.
    noautocmd setlocal nofoldenable
    return execute('keepjumps keeppatterns ' . a:command)
  finally
    noautocmd let &l:foldenable = l:folds
    let @/ = l:search
    let v:searchforward = l:forward
  endtry
endfunction

" `command` is undo or redo.
function! mcp_vim#edit#travel(command, buffer, tick) abort
  let l:tree = s:change(a:buffer, a:tick, {-> s:travel(a:command)})
  return extend(s:facts(a:buffer), {'changed': mcp_vim#buffer#tick(a:buffer) != a:tick,
        \ 'seq_cur': l:tree.seq_cur, 'seq_last': l:tree.seq_last})
endfunction

function! s:travel(command) abort
  " Under the flag u of 'cpoptions', a second undo would redo.
  call mcp_vim#buffer#with_options({'cpoptions': substitute(&cpoptions, '\Cu', '', 'g'), 'foldopen': ''},
        \ {-> execute('keepjumps ' . a:command)})
  return undotree()
endfunction

function! mcp_vim#edit#save(buffer, tick) abort
  call mcp_vim#buffer#load(a:buffer)
  call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  call mcp_vim#buffer#inside(a:buffer, function('s:update'))
  return extend(s:facts(a:buffer), {'filename': mcp_vim#buffer#names(a:buffer)[0]})
endfunction

function! s:update() abort
  if &modified && s:has_changed_on_disk()
    throw 'rpc/file_changed: the file has changed on disk since the editor read it, so nothing was written; '
          \ . 'ask the user which version to keep'
  endif
  if &modified
    call s:need_encodable()
  endif
  call mcp_vim#calls#check_time()
  let l:tick = b:changedtick
  silent update
  " Some failures, and those of plugins that do the writing, are only messages.
  if &modified && b:changedtick == l:tick
    throw 'rpc/not_saved: the buffer is still modified after :update; ask the user to save it'
  endif
endfunction

" :update would write another character in place of one that the file's encoding lacks.
function! s:need_encodable() abort
  if &encoding !=# 'utf-8' || &fileencoding =~# '^\%($\|utf-\|ucs-4\)'
    return
  endif
  let l:Survives = &fileencoding =~# '^ucs-2' ? {text -> max(str2list(text)) <= 0xffff}
        \ : {text -> iconv(iconv(text, 'utf-8', &fileencoding), &fileencoding, 'utf-8') ==# text}
  if !l:Survives(join(getline(1, '$'), "\n"))
    let l:line = index(map(getline(1, '$'), {_, text -> l:Survives(text)}), 0) + 1
    throw printf('rpc/cannot_encode: line %d has a character that the file''s encoding, %s, lacks, so nothing was '
          \ . 'written; replace it, or ask the user to change fileencoding', l:line, &fileencoding)
  endif
endfunction

" :update would ask the user about such a file, and might write it long after the call.
function! s:has_changed_on_disk() abort
  let l:name = expand('%:p', 1)
  let l:stamp = [l:name, getftime(l:name), getfsize(l:name)]
  if l:stamp[1] < 0
    return 0
  endif
  if get(b:, 'mcp_vim_writes', -1) != undotree().save_last
    " A write without autocommands, as by most ways to autosave, has left no stamp.
    let [b:mcp_vim_stamp, b:mcp_vim_writes] = [[''], undotree().save_last]
  endif
  let l:known = b:mcp_vim_stamp
  if l:known[0] !=# l:name || l:known == l:stamp
    " The editor has finer times than a script, but it reports each change only once.
    augroup mcp_vim_disk
      autocmd FileChangedShell <buffer> let v:fcs_choice = ''
            \ | if v:fcs_reason ==# 'conflict' | let b:mcp_vim_stamp = [expand('%:p', 1)] | endif
    augroup END
    try
      execute 'checktime' bufnr('%')
    finally
      autocmd! mcp_vim_disk FileChangedShell <buffer>
    endtry
    return get(b:, 'mcp_vim_stamp', []) == [l:name]
  endif
  return 1
endfunction

function! mcp_vim#edit#set_cursor(buffer, line, column, tick) abort
  call mcp_vim#buffer#load(a:buffer)
  call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  let l:text = getbufline(a:buffer, a:line)
  if empty(l:text)
    throw printf('rpc/bad_cursor: the last line is %d', mcp_vim#buffer#line_count(a:buffer))
  elseif a:column > strlen(l:text[0]) + 1
    throw printf('rpc/bad_cursor: line %d has %d bytes', a:line, strlen(l:text[0]))
  endif
  call s:enter(a:buffer)
  call setpos("''", getpos('.'))
  call cursor(a:line, a:column)
  if foldclosed('.') > 0
    normal! zv
  endif
  return {'buffer': a:buffer, 'changedtick': b:changedtick, 'line': line('.'), 'column': col('.')}
endfunction

function! mcp_vim#edit#ex(command, buffer, tick, max_bytes) abort
  if a:buffer isnot# v:null
    call mcp_vim#buffer#load(a:buffer)
    call s:enter(a:buffer)
    call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  endif
  call s:close_undo_step()
  try
    return {'output': strpart(s:execute(split(a:command, '\r\=\n')), 0, a:max_bytes + 4)}
  finally
    call s:close_undo_step()
  endtry
endfunction

" Keeps the variables of a command apart from ours.
function! s:execute(lines) abort
  return execute(a:lines)
endfunction

function! s:enter(buffer) abort
  call mcp_vim#calls#check_time()
  let l:window = mcp_vim#buffer#window(a:buffer)
  if !l:window
    " Such a buffer would lose its text with its window, or be written by 'autowrite'.
    if &bufhidden =~# 'unload\|delete\|wipe'
      split
    endif
    execute 'silent hide buffer' a:buffer
  elseif l:window != win_getid()
    call win_gotoid(l:window)
  endif
  if bufnr('%') != a:buffer
    throw 'rpc/cannot_enter_buffer: the editor stayed in another buffer'
  endif
endfunction

" Returns the result of `work`.
function! s:change(buffer, tick, work) abort
  call mcp_vim#buffer#load(a:buffer)
  call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  if !getbufvar(a:buffer, '&modifiable')
    throw 'rpc/not_modifiable: the buffer has the option nomodifiable'
  elseif getbufvar(a:buffer, '&buftype') =~# 'prompt\|terminal' || !empty(getcmdwintype()) && a:buffer == bufnr('%')
    throw 'rpc/not_modifiable: the lines of this buffer are run as commands; edit a file instead'
  endif
  return mcp_vim#buffer#inside(a:buffer, {-> s:as_undo_step(a:work)})
endfunction

function! s:as_undo_step(work) abort
  call mcp_vim#calls#check_time()
  call s:close_undo_step()
  try
    " A read-only buffer would warn, and pause for a second.
    silent return call(a:work, [])
  finally
    call s:close_undo_step()
  endtry
endfunction

function! s:close_undo_step() abort
  noautocmd let &l:undolevels = &l:undolevels
endfunction

function! s:facts(buffer) abort
  return {'buffer': a:buffer, 'changedtick': mcp_vim#buffer#tick(a:buffer),
        \ 'modified': getbufvar(a:buffer, '&modified')}
endfunction

let &cpoptions = s:cpoptions
