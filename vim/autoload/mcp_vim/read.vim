" The methods that only read.
" Invariant: a reply is not much larger than the server can use.

let s:cpoptions = &cpoptions
set cpoptions&vim

let s:LINES_AT_ONCE = 200
let s:MAX_SELECTED_LINES = 200
let s:MAX_SELECTED_CHARS = 4000
let s:MAX_TEXT_CHARS = 2000
let s:MAX_DIAGNOSTICS = 10000
let s:SELECTION_MODES = {'v': 'char', 's': 'char', 'V': 'line', 'S': 'line', "\<C-V>": 'block', "\<C-S>": 'block'}
let s:QUICKFIX_SEVERITIES = {'e': 'error', 'w': 'warning', 'i': 'info', 'n': 'hint'}

function! mcp_vim#read#state() abort
  return {
        \ 'cwd': getcwd(),
        \ 'current_buffer': bufnr('%'),
        \ 'cursor': {'line': line('.'), 'column': col('.')},
        \ 'selection': s:selection(),
        \ 'buffers': map(getbufinfo(), {_, info -> s:describe(info)}),
        \ }
endfunction

function! s:describe(info) abort
  return {
        \ 'buffer': a:info.bufnr,
        \ 'name': a:info.name,
        \ 'resolved': mcp_vim#buffer#names(a:info.bufnr)[1],
        \ 'listed': a:info.listed ? v:true : v:false,
        \ 'modified': a:info.changed ? v:true : v:false,
        \ 'changedtick': a:info.loaded ? a:info.changedtick : v:null,
        \ 'line_count': a:info.loaded ? a:info.linecount : v:null,
        \ 'buftype': getbufvar(a:info.bufnr, '&buftype'),
        \ 'filetype': getbufvar(a:info.bufnr, '&filetype'),
        \ }
endfunction

" The selection in the current buffer, or else its last one.
function! s:selection() abort
  let l:is_active = has_key(s:SELECTION_MODES, mode())
  let l:mode = get(s:SELECTION_MODES, l:is_active ? mode() : visualmode(), '')
  let l:ends = l:is_active ? [getpos('v'), getpos('.')] : [getpos("'<"), getpos("'>")]
  let [l:start, l:end] = sort(l:ends, {a, b -> a[1] == b[1] ? a[2] - b[2] : a[1] - b[1]})
  if empty(l:mode) || l:start[1] == 0 || l:end[1] > line('$')
    return v:null
  endif
  let l:last_column = max([1, strlen(getline(l:end[1]))])
  let l:start[2] = l:mode ==# 'line' ? 1 : l:start[2]
  let l:end[2] = l:mode ==# 'line' ? l:last_column : min([l:end[2], l:last_column + 1])
  let l:lines = getline(l:start[1], min([l:end[1], l:start[1] + s:MAX_SELECTED_LINES - 1]))
  let l:is_whole = len(l:lines) > l:end[1] - l:start[1]
  if l:mode ==# 'block'
    let l:columns = [virtcol(l:start[1:2]), virtcol(l:end[1:2])]
    let l:right = l:is_active && winsaveview().curswant > 0x7000000 ? '' : '\%<' . (max(l:columns) + 1) . 'v'
    call map(l:lines, {_, line -> matchstr(line, '\%>' . (min(l:columns) - 1) . 'v\%(' . l:right . '.\)*')})
  elseif l:mode ==# 'char'
    if l:is_whole
      let l:last = &selection ==# 'exclusive' && l:start != l:end ? '' : matchstr(l:lines[-1], '.', l:end[2] - 1)
      let l:lines[-1] = strpart(l:lines[-1], 0, l:end[2] - 1) . l:last
    endif
    let l:lines[0] = strpart(l:lines[0], l:start[2] - 1)
  endif
  let l:text = join(l:lines, "\n")
  return {
        \ 'mode': l:mode,
        \ 'active': l:is_active ? v:true : v:false,
        \ 'start': {'line': l:start[1], 'column': l:start[2]},
        \ 'end': {'line': l:end[1], 'column': l:end[2]},
        \ 'text': strcharpart(l:text, 0, s:MAX_SELECTED_CHARS),
        \ 'truncated': l:is_whole && strchars(l:text) <= s:MAX_SELECTED_CHARS ? v:false : v:true,
        \ }
endfunction

" Stops fetching once it has more than `max_bytes`.
function! mcp_vim#read#lines(buffer, ranges, max_bytes) abort
  call mcp_vim#buffer#load(a:buffer)
  let [l:found, l:room] = [[], a:max_bytes]
  for l:range in a:ranges
    let [l:start, l:end] = mcp_vim#range#lines(a:buffer, l:range, 1)
    let l:lines = []
    while l:room >= 0 && l:start + len(l:lines) <= l:end
      let l:next = l:start + len(l:lines)
      for l:line in getbufline(a:buffer, l:next, min([l:end, l:next + s:LINES_AT_ONCE - 1]))
        call add(l:lines, strpart(l:line, 0, a:max_bytes + 4))
        let l:room -= strlen(l:line) + 1
        if l:room < 0
          break
        endif
      endfor
    endwhile
    call add(l:found, {'start': l:start, 'end': l:end, 'lines': l:lines})
  endfor
  return {'changedtick': mcp_vim#buffer#tick(a:buffer), 'ranges': l:found}
endfunction

" What the server needs to place a diff: the lines of each [start, end] in `spans`.
function! mcp_vim#read#excerpts(buffer, spans, tick) abort
  call mcp_vim#buffer#load(a:buffer)
  call mcp_vim#buffer#check_tick(a:buffer, a:tick)
  let l:count = mcp_vim#buffer#line_count(a:buffer)
  let l:is_empty = l:count == 1 && mcp_vim#buffer#inside(a:buffer, {-> wordcount().bytes == 0})
  return {
        \ 'line_count': l:is_empty ? 0 : l:count,
        \ 'excerpts': map(copy(a:spans), {_, span -> getbufline(a:buffer, span[0], span[1])}),
        \ }
endfunction

function! mcp_vim#read#grep(buffers, pattern, mode, max_results) abort
  let l:pattern = a:pattern
  if a:mode ==# 'word'
    let [l:before, l:after] = [a:pattern =~# '^\k' ? '\<' : '', a:pattern =~# '\k$' ? '\>' : '']
    let l:pattern = '\V' . l:before . escape(a:pattern, '\') . l:after
  endif
  call map(copy(a:buffers), {_, buffer -> mcp_vim#buffer#load(buffer)})
  let l:places = mcp_vim#buffer#inside_each(a:buffers,
        \ {-> mcp_vim#search#lines(l:pattern, 1, line('$'), a:max_results)})
  let l:matches = []
  for l:buffer in a:buffers
    for [l:line, l:column] in l:places[l:buffer][: a:max_results - len(l:matches) - 1]
      call add(l:matches, {'buffer': l:buffer, 'changedtick': mcp_vim#buffer#tick(l:buffer), 'line': l:line,
            \ 'column': l:column, 'text': s:shortened(getbufline(l:buffer, l:line)[0])})
    endfor
    if len(l:matches) == a:max_results
      break
    endif
  endfor
  return {'matches': l:matches, 'truncated': len(l:matches) == a:max_results}
endfunction

" Those of one buffer, or of all if `buffer` is null.
function! mcp_vim#read#diagnostics(buffer) abort
  let l:items = s:from_list('quickfix', getqflist()) + s:from_list('location', getloclist(0))
  if has('nvim')
    let l:items += luaeval(join([
          \ 'vim.tbl_map(function(it) return {',
          \ '  list = "diagnostic", buffer = it.bufnr, line = it.lnum + 1, column = it.col + 1, text = it.message,',
          \ '  severity = ({"error", "warning", "info", "hint"})[it.severity], source = it.source, code = it.code,',
          \ '} end, vim.diagnostic.get())']))
  endif
  call filter(l:items,
        \ {_, item -> a:buffer is# v:null ? !item.buffer || bufexists(item.buffer) : item.buffer == a:buffer})
  let [l:kept, l:names] = [l:items[: s:MAX_DIAGNOSTICS - 1], {0: ['', '']}]
  for l:item in l:kept
    if !has_key(l:names, l:item.buffer)
      let l:names[l:item.buffer] = mcp_vim#buffer#names(l:item.buffer)
    endif
    let [l:item.name, l:item.resolved] = l:names[l:item.buffer]
    let l:item.text = s:shortened(l:item.text)
  endfor
  return {'diagnostics': l:kept, 'truncated': len(l:kept) < len(l:items)}
endfunction

function! s:from_list(name, entries) abort
  return map(a:entries, {_, entry -> {
        \ 'list': a:name,
        \ 'buffer': entry.bufnr,
        \ 'line': entry.lnum,
        \ 'column': entry.col,
        \ 'severity': get(s:QUICKFIX_SEVERITIES, tolower(entry.type), v:null),
        \ 'text': entry.text,
        \ }})
endfunction

function! s:shortened(text) abort
  let l:start = strcharpart(a:text, 0, s:MAX_TEXT_CHARS)
  return strlen(l:start) < strlen(a:text) ? l:start . '[...]' : a:text
endfunction

let &cpoptions = s:cpoptions
