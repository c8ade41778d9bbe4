" Finds the lines of a range that the server has parsed.
" Invariant: no part of a range is ever run as a command.

let s:cpoptions = &cpoptions
set cpoptions&vim

" Returns [start, end] in a loaded buffer. With `clamps`, a numeric end may lie past the last line.
function! mcp_vim#range#lines(buffer, range, clamps) abort
  let l:count = mcp_vim#buffer#line_count(a:buffer)
  let l:cursor = mcp_vim#buffer#cursor_line(a:buffer)
  let l:start = s:address(a:buffer, a:range.start, l:cursor, l:count)
  if l:start > l:count
    throw printf('rpc/range_start_beyond_eof: the range starts at line %d, and the last is %d', l:start, l:count)
  endif
  let l:end = l:start
  if l:start >= 1 && a:range.end isnot# v:null
    let l:end = s:address(a:buffer, a:range.end, a:range.chained ? l:start : l:cursor, l:count)
    if a:clamps && type(a:range.end.base) == v:t_number
      let l:end = min([l:end, l:count])
    endif
  endif
  if l:start < 1 || l:end < l:start || l:end > l:count
    throw printf('rpc/bad_range: it runs from line %d to %d, and the buffer from 1 to %d', l:start, l:end, l:count)
  endif
  return [l:start, l:end]
endfunction

function! s:address(buffer, address, here, count) abort
  let l:base = a:address.base
  if type(l:base) == v:t_number
    return l:base + a:address.offset
  elseif l:base ==# '.' || l:base ==# '$'
    return (l:base ==# '.' ? a:here : a:count) + a:address.offset
  endif
  let l:line = mcp_vim#buffer#inside(a:buffer, {-> s:search(l:base[1:], l:base[0] ==# '?', a:here)})
  if l:line == 0
    throw 'rpc/bad_range: E486: Pattern not found: ' . l:base[1:]
  endif
  return l:line + a:address.offset
endfunction

" As in an Ex range, the search starts beyond the line `here` and wraps.
function! s:search(pattern, backward, here) abort
  call cursor(a:here, a:backward ? 1 : max([1, strlen(getline(a:here))]))
  let l:line = mcp_vim#search#next(a:pattern, a:backward ? 'bnw' : 'nw', 0)[0]
  if l:line == a:here && !a:backward
    " The match may be one at the very end of this line.
    call cursor(a:here % line('$') + 1, 1)
    return mcp_vim#search#next(a:pattern, 'cnw', 0)[0]
  endif
  return l:line
endfunction

let &cpoptions = s:cpoptions
